package dialect

import "strings"

// roles are what a word can mean.
type roles uint16

const (
	beginsQuery     roles = 1 << iota
	changesRows           // wherever it stands
	changesSchema         // as the first word
	harmlessCall          // before a parenthesis, it is syntax or a built-in function that changes nothing
	plainPostgreSQL       // it begins a plain statement there, as a query and a change to rows do anywhere
	plainMySQL
	plainSQLite
	tsqlEffect // in T-SQL it is reserved for a statement that may leave something behind
	tsqlFlow   // and this for any other statement but a query, a change to rows or SET
	tsqlOpen   // no statement of T-SQL ends with it
)

var plainIn = [dialects]roles{PostgreSQL: plainPostgreSQL, MySQL: plainMySQL, SQLite: plainSQLite}

// A keyword is a word in lower case, or a symbol. It is zero for any other token.
type keyword struct {
	text string
	roles
}

func (r roles) has(role roles) bool { return r&role != 0 }

var keywords = index(map[roles]string{
	beginsQuery:   "select with values table show",
	changesRows:   "insert update delete merge",
	changesSchema: "create alter drop truncate",
	harmlessCall: `select from where and or not in exists as on using join lateral values union intersect except all any some
		distinct case when then else between like having limit offset array row interval with top index
		count sum min max avg coalesce nullif ifnull isnull if greatest least cast convert extract
		lower upper length char_length trim ltrim rtrim substr substring concat replace abs round floor ceil ceiling
		now date date_trunc row_number rank dense_rank lag lead array_agg string_agg group_concat unnest
		numeric decimal char varchar`,
	plainPostgreSQL: `create alter drop truncate comment grant revoke copy lock refresh explain set reset
		declare fetch move close listen unlisten notify savepoint release`,
	plainMySQL:  "set use do describe desc savepoint release",
	plainSQLite: "create alter drop pragma explain analyze reindex vacuum savepoint release",
	tsqlEffect: `add alter backup bulk checkpoint commit create dbcc deny drop exec execute grant kill openquery openrowset
		reconfigure restore revert revoke rollback setuser shutdown trigger updatetext waitfor writetext`,
	tsqlFlow: "begin break close continue deallocate declare fetch goto if open print raiserror readtext return save truncate use while",
	tsqlOpen: "from join where on and or not in exists any some all as union intersect except when then else , = < > + - /",
	// These matter only beside others.
	0: `( ) . $ : for no key into to next value nextval nowait wait by order group partition over filter recursive
		concurrently subscription fail outfile dumpfile password statement role end abort prepare transaction conversation
		start chain call loop repeat xa flush tran distributed dialog`,
})

func index(lists map[roles]string) map[string]keyword {
	all := make(map[string]keyword)
	for role, list := range lists {
		for text := range strings.FieldsSeq(list) {
			all[text] = keyword{text, all[text].roles | role}
		}
	}
	return all
}

// keyword folds case in ASCII alone, as servers do.
func (t token) keyword() keyword {
	var lower [len("concurrently")]byte
	if t.kind != word && t.kind != symbol || len(t.text) > len(lower) {
		return keyword{}
	}
	for i := range len(t.text) {
		if lower[i] = t.text[i]; lower[i]-'A' < 26 {
			lower[i] |= 0x20
		}
	}
	return keywords[string(lower[:len(t.text)])]
}
