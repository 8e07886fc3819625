package dialect

// A tsqlBatch looks for a second statement in T-SQL, which needs no semicolon before
// it. The word that begins one is reserved, so it cannot be a bare name.
type tsqlBatch struct {
	write   string  // the word that began the change to rows, if there is one yet
	awaited string  // the SELECT of an INSERT or the SET of an UPDATE, until it comes
	before  keyword // the last token that was not an opening parenthesis
	flows   bool    // there is a statement such as IF or WHILE, which is harmless among queries
	effects bool    // there is one such as ALTER, whose end we do not look for
}

// add returns what k shows. writes says that it begins a change to rows.
func (b *tsqlBatch) add(k, last keyword, first, writes bool) (t traits) {
	if b.effects && (writes || k.has(tsqlFlow) || k.is("select", "set")) {
		t = stepwise
	}
	switch {
	case last.text == ".": // no statement ends so, and elsewhere t.commit is a column
	case k.is("commit", "rollback", "exec", "execute"):
		t = anything
	case k.has(tsqlEffect) && first:
		b.effects = true
	case k.has(tsqlEffect), k.text == "table" && last.text == "truncate", k.is("conversation", "dialog") && last.is("begin", "end"):
		t = stepwise
	case k.has(tsqlFlow):
		b.flows = true
	case b.write == "":
		if writes || k.text == "into" {
			b.write, b.awaited = k.text, awaitedBy[k.text]
		}
	case b.beginsAnother(k, writes):
		t = stepwise
	case k.is(b.awaited, "values") && k.text != "":
		b.awaited = ""
	}
	if k.text != "(" {
		b.before = k
	}
	if b.flows && b.write != "" {
		t |= stepwise
	}
	return t
}

var awaitedBy = map[string]string{"insert": "select", "update": "set"}

// beginsAnother reports whether k may begin a statement after the change to rows.
func (b *tsqlBatch) beginsAnother(k keyword, writes bool) bool {
	inMerge := b.write == "merge" && b.before.is("using", "then", "update")
	switch {
	case writes:
		return !inMerge
	case k.text == "set":
		return !inMerge && b.awaited != "set"
	case k.text == "select":
		return !inMerge && b.awaited != "select" && !b.before.has(tsqlOpen)
	}
	return false
}
