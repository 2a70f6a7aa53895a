package main

const endKind, numberKind, nameKind, callKind, listKind = 0, '0', 'a', '(', ','

type token struct {
	name         string
	kind, number int32
}

type syntax struct {
	left, right *syntax
	token
}

func writeRun(out []byte, r *random, first byte, alphabet, longest int64) []byte {
	for n := r.below(longest); n >= 0; n-- {
		out = append(out, first+byte(r.below(alphabet)))
	}
	return out
}

func writeExpression(out []byte, r *random, depth int) []byte {
	choices := int64(8)
	if depth == 0 {
		choices = 2
	}
	switch choice := r.below(choices); choice {
	case 0:
		return writeRun(out, r, '0', 10, 4)
	case 1:
		return writeRun(out, r, 'a', 26, 10)
	case 6:
		out = writeExpression(append(out, '('), r, depth-1)
	case 7:
		out = append(writeRun(out, r, 'a', 26, 10), '(')
		for n := r.below(4); n > 0; n-- {
			out = append(writeExpression(out, r, depth-1), ',')
		}
	default:
		out = append(writeExpression(out, r, depth-1), "+*"[choice/4])
		return writeExpression(out, r, depth-1)
	}
	return append(out, ')')
}

func writeSource(r *random) (out []byte) {
	const statements, nesting = 500, 5
	for i := 0; i < statements; i++ {
		out = append(writeExpression(out, r, nesting), ';')
	}
	return append(out, endKind)
}

type parser struct {
	source []byte
	at     int
	token  *token
	gaps   *gaps
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func (p *parser) advance() {
	start, first := p.at, p.source[p.at]
	next := &token{kind: int32(first)}
	switch {
	case first >= 'a':
		for p.source[p.at] >= 'a' {
			p.at++
		}
		next.kind, next.name = nameKind, string(p.source[start:p.at])
	case isDigit(first):
		for next.kind = numberKind; isDigit(p.source[p.at]); p.at++ {
			next.number = next.number*10 + int32(p.source[p.at]-'0')
		}
	default:
		p.at++
	}
	p.token = next
}

func (p *parser) list(end int32) (first *syntax) {
	var last *syntax
	for p.token.kind != end {
		cell := &syntax{p.chain('+'), nil, token{kind: listKind}}
		if last != nil {
			last.right = cell
		} else {
			first = cell
		}
		last = cell
		p.advance()
		if end == endKind {
			p.gaps.tick()
		}
	}
	return first
}

func (p *parser) atom() (n *syntax) {
	if p.token.kind == '(' {
		p.advance()
		n = p.chain('+')
	} else {
		n = &syntax{token: *p.token}
		p.advance()
		if p.token.kind != '(' {
			return n
		}
		p.advance()
		n.kind, n.left = callKind, p.list(')')
	}
	p.advance()
	return n
}

func (p *parser) operand(sign int32) *syntax {
	if sign == '+' {
		return p.chain('*')
	}
	return p.atom()
}

func (p *parser) chain(sign int32) *syntax {
	left := p.operand(sign)
	for p.token.kind == sign {
		p.advance()
		left = &syntax{left, p.operand(sign), token{kind: sign}}
	}
	return left
}

func (n *syntax) consume() (sum int64) {
	for ; n != nil; n = n.right {
		sum += int64(n.kind+n.number) + n.left.consume()
		if n.name != "" {
			sum += int64(n.name[0])
		}
	}
	return sum
}

// parse turns generated source files into syntax trees, and keeps the latest trees.
func parse(j *job) (sum int64) {
	const sourceCount, files, kept = 32, 1600, 64
	r, sources := seed, make([][]byte, sourceCount)
	for i := range sources {
		sources[i] = writeSource(&r)
	}
	j.gaps.resume()
	latest := make([]*syntax, kept*j.scale)
	for i, n := 0, int(j.steps(files)); i < n; i++ {
		p := parser{source: sources[i%sourceCount], gaps: &j.gaps}
		p.advance()
		tree := p.list(endKind)
		sum += latest[i%len(latest)].consume()
		latest[i%len(latest)] = tree
	}
	return sum
}
