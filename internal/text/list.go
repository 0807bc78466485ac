package text

import (
	"fmt"
	"strings"
)

// ShortList joins the first five names, and says how many more there are.
func ShortList(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
