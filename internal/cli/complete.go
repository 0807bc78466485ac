package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/text"
)

// completionTimeout is how long a press of Tab may block the shell.
const completionTimeout = "5s"

// A wordLister returns completions for a command's next argument. Each may be followed by a tab and a description.
type wordLister func(ctx context.Context, s *session, args []string) ([]string, error)

// fromCluster completes with words that it reads from the cluster. On a failure it silently returns those that it has.
func fromCluster(list wordLister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var words []string
		if cmd.Flags().Set("request-timeout", completionTimeout) == nil {
			if s, err := connect(cmd); err == nil {
				words, _ = list(cmd.Context(), s, args)
			}
		}
		return matchingWords(words, typed)
	}
}

// matchingWords keeps the words that start with what was typed, and that need no shell quoting.
func matchingWords(words []string, typed string) (kept []string, _ cobra.ShellCompDirective) {
	const maxDescription = 80
	for _, entry := range words {
		word, description, _ := strings.Cut(entry, "\t")
		if bare := strings.NewReplacer("/", "", "=", "").Replace(word); strings.HasPrefix(word, typed) && catalog.ShellWord(bare) == bare {
			kept = append(kept, strings.TrimSpace(word+"\t"+text.Clean(description, maxDescription)))
		}
	}
	slices.Sort(kept)
	return slices.Compact(kept), cobra.ShellCompDirectiveNoFileComp
}

func completeContexts(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := kubeconfigOf(cmd).RawConfig() // An unreadable kubeconfig has no contexts to complete.
	return matchingWords(slices.Collect(maps.Keys(config.Contexts)), typed)
}

// namesOf lists the objects of a kind. Brokers include the global ones.
func (s *session) namesOf(ctx context.Context, kind actions.Kind) ([]string, error) {
	names, err := s.client.Names(ctx, kind, s.namespace)
	if kind == actions.Broker {
		global, _ := s.client.Names(ctx, kind, s.client.GlobalNamespace()) // Tenants may not read them.
		names = append(names, global...)
	}
	return names, err
}

// completeName completes a command's one argument with the names of a kind.
func completeName(kind actions.Kind) cobra.CompletionFunc {
	return fromCluster(func(ctx context.Context, s *session, args []string) ([]string, error) {
		if len(args) > 1 || len(args) == 1 && args[0] != string(kind) {
			return nil, nil
		}
		return s.namesOf(ctx, kind)
	})
}

// completeRef completes KIND NAME.
func completeRef(kinds ...actions.Kind) cobra.CompletionFunc {
	return completeKindThen(kindWords(kinds), func(ctx context.Context, s *session, args []string) ([]string, error) {
		if kind, ok := actions.ParseKind(args[0]); ok && len(args) == 1 {
			return s.namesOf(ctx, kind)
		}
		return nil, nil
	})
}

// completeKindThen completes the first argument from a fixed list of kinds, and the others from the cluster.
func completeKindThen(kinds []string, names wordLister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return matchingWords(kinds, typed)
		}
		return fromCluster(names)(cmd, args, typed)
	}
}

func classWords(ctx context.Context, s *session, _ []string) (words []string, err error) {
	m, err := s.client.Marketplace(ctx, s.namespace)
	if err != nil {
		return nil, err
	}
	for _, class := range m.Classes {
		words = append(words, class.Name+"\t"+class.Description)
	}
	return words, nil
}

func planWords(plans []actions.PlanInfo) (words []string) {
	for _, plan := range plans {
		words = append(words, plan.Name+"\t"+plan.Price()+"; "+plan.Description)
	}
	return words
}

// completeCatalogFlags completes --class, --plan and --broker.
func completeCatalogFlags(cmd *cobra.Command) {
	completeFlag(cmd, "class", fromCluster(classWords))
	completePlanFlags(cmd, func(s *session, _ []string) string { return flagText(s.cmd, "class") })
}

// completePlanFlags completes --plan and --broker, for the class that has been typed so far.
func completePlanFlags(cmd *cobra.Command, classOf func(s *session, args []string) string) {
	fromClasses := func(words func(actions.ClassInfo) []string) cobra.CompletionFunc {
		return fromCluster(func(ctx context.Context, s *session, args []string) (all []string, err error) {
			m, err := s.client.Marketplace(ctx, s.namespace)
			if err != nil {
				return nil, err
			}
			for _, class := range m.Classes {
				if named := classOf(s, args); named == "" || rules.Names(named, class.CatalogEntry) {
					all = append(all, words(class)...)
				}
			}
			return all, nil
		})
	}
	completeFlag(cmd, "plan", fromClasses(func(class actions.ClassInfo) []string { return planWords(class.Plans) }))
	completeFlag(cmd, "broker", fromClasses(func(class actions.ClassInfo) []string { return []string{class.Broker.Name} }))
}

// A formFinder returns the form of the plan that a command's arguments and flags select.
type formFinder func(ctx context.Context, s *session, args []string) (forms.Field, error)

// completeParameters completes NAME=, and then the field's choices.
func completeParameters(find formFinder) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		named := strings.Contains(typed, "=")
		words, directive := fromCluster(func(ctx context.Context, s *session, args []string) (words []string, err error) {
			form, err := find(ctx, s, args)
			for _, field := range form.All() {
				if !named && len(field.Fields) == 0 {
					words = append(words, field.Path()+"=\t"+field.Description)
				}
				for _, choice := range choicesOf(field) {
					if named {
						words = append(words, field.Path()+"="+choice)
					}
				}
			}
			return words, err
		})(cmd, args, typed)
		if !named {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		return words, directive
	}
}

// choicesOf returns all the values that a field takes, or none if they cannot be listed.
func choicesOf(field forms.Field) (choices []string) {
	for _, choice := range field.Enum {
		choices = append(choices, forms.ValueText(choice))
	}
	if choices == nil && field.Type == forms.TypeBoolean {
		return []string{"true", "false"}
	}
	return choices
}
