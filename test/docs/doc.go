// Package docs checks the links between the pages of the manual, and the pages that code and scripts name.
// It does not follow links to other sites, so it needs no network.
package docs
