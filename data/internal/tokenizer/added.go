package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxAddedBytes bounds an added token, and maxAllAddedBytes all of them together.
const maxAddedBytes, maxAllAddedBytes = 1 << 10, 4 << 20

// An addedToken is found in the text before that is cut into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	Lstrip     bool   `json:"lstrip"`
	Rstrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// addedSet is a trie, whose root is node 0.
type addedSet struct {
	starts [256]bool
	edges  map[edge]int32
	ends   map[int32]*addedToken
}

type edge struct{ from, label int32 }

func (t *Tokenizer) addTokens(tokens []addedToken) error {
	t.added = map[string]int32{}
	next, total := int32(len(t.ids)), 0
	for i, token := range tokens {
		// The library numbers the tokens itself, whatever the file says.
		id, known := t.ids[token.Content]
		if !known {
			id = next
		}
		set, text := &t.raw, token.Content
		if token.Normalized {
			set, text = &t.normalized, t.normalizer.apply(text, opening)
		}
		_, twice := t.added[token.Content]
		_, taken := t.tokens[id]
		switch total += len(text); {
		case len(text) > maxAddedBytes || total > maxAllAddedBytes:
			return fmt.Errorf("%.40q is past the limit of %d bytes each and %d MiB in all", token.Content,
				maxAddedBytes, maxAllAddedBytes>>20)
		case text == "" || twice:
			return fmt.Errorf("%q is empty or comes twice", token.Content)
		case id != token.ID || taken && !known || id >= MaxVocabulary:
			return fmt.Errorf("%q has the id %d, which does not fit the vocabulary", token.Content, token.ID)
		}
		set.add(text, &tokens[i])
		t.added[token.Content], t.tokens[id] = id, text
		next, t.size = max(next, id+1), max(t.size, int(id)+1)
	}
	return nil
}

func (s *addedSet) add(text string, token *addedToken) {
	if s.edges == nil {
		s.edges, s.ends = map[edge]int32{}, map[int32]*addedToken{}
	}
	node := int32(0)
	for i := range len(text) {
		e := edge{node, int32(text[i])}
		if s.edges[e] == 0 {
			s.edges[e] = int32(len(s.edges) + 1)
		}
		node = s.edges[e]
	}
	if s.starts[text[0]] = true; s.ends[node] == nil {
		s.ends[node] = token
	}
}

// longest returns the longest token that text starts with, or nil.
func (s *addedSet) longest(text string) (token *addedToken, length int) {
	for i, node := 0, int32(0); i < len(text); i++ {
		if node = s.edges[edge{node, int32(text[i])}]; node == 0 {
			break
		}
		if end := s.ends[node]; end != nil {
			token, length = end, i+1
		}
	}
	return token, length
}

// split hands the set's tokens to found, and the text between them to rest.
func (s *addedSet) split(text string, at place, found func(id int32), rest sink) {
	done := 0
	for i := 0; i < len(text) && s.edges != nil; i++ {
		if !s.starts[text[i]] {
			continue
		}
		token, length := s.longest(text[i:])
		if token == nil {
			continue
		}
		start, stop := i, i+length
		i = stop - 1
		before, _ := utf8.DecodeLastRuneInString(text[:start])
		if after, _ := utf8.DecodeRuneInString(text[stop:]); token.SingleWord && (isWord(before) || isWord(after)) {
			continue
		}
		between := text[done:max(start, done)]
		if token.Lstrip {
			between = strings.TrimRightFunc(between, unicode.IsSpace)
		}
		if token.Rstrip {
			stop = len(text) - len(strings.TrimLeftFunc(text[max(stop, done):], unicode.IsSpace))
		}
		if between != "" {
			rest(between, at.after(done))
		}
		found(token.ID)
		done = stop
	}
	if done < len(text) {
		rest(text[done:], at.after(done))
	}
}
