package cli

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/text"
)

func costCommand() *cobra.Command {
	var (
		filter instanceFilter
		format outputFormat
	)
	cmd := withCluster(&cobra.Command{
		Use:   "cost",
		Short: "Sum the monthly list price of services, by namespace and plan",
		Long: "Sum the prices in the brokers' catalogs, for a month of 730 hours. Services that were retained or abandoned count too.\n" +
			"Charges for use, and those that are paid once, are shown and not summed. Currencies are not converted.",
		Example: "  chandler cost -n shop\n  chandler cost -A -o csv > cost.csv",
		Args:    noArgs,
	}, func(ctx context.Context, s *session, _ []string) error {
		costs, err := s.client.Costs(ctx, filter.namespace(s), filter.selector)
		switch {
		case err != nil:
			return err
		case format.structured():
			err = format.encode(s.cmd.OutOrStdout(), costs)
		case format.value == "csv":
			err = writeCosts(s.cmd.OutOrStdout(), costs.Items)
		case len(costs.Items) == 0:
			filter.noteNone(s, "services")
		default:
			printCosts(s.stdout(), costs)
		}
		s.warn(costs.Caveats...)
		return err
	})
	filter.addFlags(cmd)
	format = outputFlag(cmd, "table", "csv", "json", "yaml")
	return cmd
}

func printCosts(out screen, costs actions.Costs) {
	lines, byNamespace := newTable("NAMESPACE", "BROKER", "CLASS", "PLAN", "SERVICES", "EACH", "MONTHLY", "NOTES"), map[string][]actions.CostLine{}
	var namespaces []string
	for _, line := range costs.Items {
		byNamespace[line.Namespace], namespaces = append(byNamespace[line.Namespace], line), append(namespaces, line.Namespace)
		var notes []string
		if line.Retained > 0 {
			notes = append(notes, fmt.Sprintf("%d retained", line.Retained))
		}
		if len(line.OtherCharges) > 0 {
			notes = append(notes, "plus "+otherCharges(line))
		} else if line.Monthly == nil {
			notes = append(notes, "no price is listed")
		}
		lines.add(line.Namespace, line.Broker.Name, line.Class.Name, line.Plan.Name, strconv.Itoa(line.Services),
			money(line.Each, line.Currency), money(line.Monthly, line.Currency), strings.Join(notes, "; "))
	}
	out.table(lines)
	totals := newTable()
	if namespaces = slices.Compact(namespaces); len(namespaces) > 1 {
		for _, namespace := range namespaces {
			totals.field(namespace, amounts(actions.Total(byNamespace[namespace])))
		}
	}
	totals.add("Total:", amounts(costs.Totals)+" a month").setStyle(1, styleStrong)
	fmt.Fprintln(out.w)
	out.table(totals)
}

func money(amount *float64, currency string) string {
	if amount == nil {
		return ""
	}
	return strings.TrimSpace(strconv.FormatFloat(*amount, 'f', 2, 64) + " " + currency)
}

func amounts(totals []actions.Amount) string {
	if len(totals) == 0 {
		return "0.00"
	}
	var parts []string
	for _, total := range totals {
		parts = append(parts, money(&total.Monthly, total.Currency))
	}
	return strings.Join(parts, " + ")
}

func otherCharges(line actions.CostLine) string {
	var parts []string
	for _, price := range line.OtherCharges {
		parts = append(parts, price.String())
	}
	return strings.Join(parts, " + ")
}

// formula matches the start of a spreadsheet formula, including full-width characters. It also matches after a semicolon,
// where spreadsheets in much of Europe split cells.
var formula = regexp.MustCompile(`(^|;)([ "]*[-=+@＝＋－＠])`)

// writeCosts has no row of totals, so that a column can be summed.
func writeCosts(w io.Writer, lines []actions.CostLine) error {
	rows := [][]string{{"namespace", "broker", "class", "plan", "services", "retained", "each", "monthly", "currency", "other_charges"}}
	for _, line := range lines {
		row := []string{
			line.Namespace, line.Broker.Name, line.Class.Name, line.Plan.Name, strconv.Itoa(line.Services), strconv.Itoa(line.Retained),
			money(line.Each, ""), money(line.Monthly, ""), line.Currency, otherCharges(line),
		}
		for i, cell := range row {
			row[i] = formula.ReplaceAllString(text.Clean(cell, maxLine), "$1'$2")
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
