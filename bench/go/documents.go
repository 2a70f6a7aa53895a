package main

type element struct {
	parent, first, next *element
	text                []byte
	weight              int64
}

func weigh(e *element) (sum int64) {
	for ; e != nil; e = e.next {
		sum += e.weight + int64(e.text[0]) + weigh(e.first)
	}
	return sum
}

// documents builds and walks trees with parent links, and keeps the last few open.
func documents(j *job) (sum int64) {
	const openCount, nodes, documentCount = 12, 30_000, 500
	r, open := seed, make([]*element, openCount*j.scale)
	for d := range j.steps(documentCount) {
		var root, at *element
		for i := range int64(nodes) {
			length := int(8 + r.next()%40)
			lastText = filled(96, byte(i))
			sum += int64(lastText[length])
			e := &element{at, nil, nil, filled(length, byte(i)), i & 15}
			if at != nil {
				e.next, at.first = at.first, e
			} else {
				root, at = e, e
			}
			if r>>16&3 == 0 {
				at = e
			} else if r>>16&3 == 1 && at.parent != nil {
				at = at.parent
			}
			j.gaps.step(i)
		}
		open[r.next()%uint64(len(open))] = root
		if d%4 == 0 {
			sum += weigh(open[r.next()%uint64(len(open))])
			j.gaps.resume()
		}
	}
	return sum
}
