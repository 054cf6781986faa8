// Package spelling finds the word that someone meant.
package spelling

import "strings"

// Closest returns the known word that a few slips of the keys would turn into this one, or "".
func Closest(word string, known []string) (closest string) {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	fewest := min(len(word)/4, 2) + 1
	if len(word) == 3 {
		fewest = 2
	}
	for _, candidate := range known {
		if slips := distance(word, strings.ToLower(candidate)); slips < fewest {
			closest, fewest = candidate, slips
		}
	}
	return closest
}

// Hint ends a message about an unknown word: with the closest known one, or else with all of them.
func Hint(word string, known []string) string {
	if closest := Closest(word, known); closest != "" {
		return "did you mean " + closest + "?"
	}
	return "choose from " + strings.Join(known, ", ")
}

// distance counts the letters to add, drop, change or swap with a neighbour.
func distance(a, b string) int {
	table := make([][]int, len(a)+1)
	for i := range table {
		table[i] = make([]int, len(b)+1)
		for j := range table[i] {
			if i == 0 || j == 0 {
				table[i][j] = i + j
				continue
			}
			changed := table[i-1][j-1]
			if a[i-1] != b[j-1] {
				changed++
			}
			table[i][j] = min(changed, table[i-1][j]+1, table[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				table[i][j] = min(table[i][j], table[i-2][j-2]+1)
			}
		}
	}
	return table[len(a)][len(b)]
}
