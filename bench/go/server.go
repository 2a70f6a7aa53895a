package main

type product struct {
	related *product
	name    []byte
	price   int64
}

type purchase struct {
	next    *purchase
	owner   *session
	product *product
	note    []byte
}

type session struct {
	items *purchase
	total int64
}

// lastText keeps the compiler from putting a short-lived text on the stack.
var lastText []byte

// server has a catalogue that lasts, sessions that last a while, and requests that do not.
func server(j *job) (sum int64) {
	const products, sessionCount, requests = 1_500_000, 4000, 6_000_000
	r, catalogue := seed, make([]*product, products*j.scale)
	sessions := make([]*session, sessionCount)
	for i := range catalogue {
		catalogue[i] = &product{nil, filled(24, byte(i)), int64(i % 1000)}
		if i > 0 {
			catalogue[i].related = catalogue[r.next()%uint64(i)]
		}
	}
	j.gaps.resume()
	for i := range j.steps(requests) {
		bits := r.next()
		who, what := bits%sessionCount, bits>>40&8191
		if sessions[who] == nil || bits>>20%24 == 0 {
			if sessions[who] != nil {
				sum += sessions[who].total
			}
			sessions[who] = &session{}
		}
		lastText = filled(160, byte(i))
		sum += int64(lastText[bits>>32&127])
		s := sessions[who]
		s.items = &purchase{s.items, s, catalogue[what], filled(40, byte(i))}
		s.total += s.items.product.price
		if i%1024 == 0 {
			catalogue[bits>>8%uint64(len(catalogue))].name = s.items.note
		}
		if j.period > 0 {
			j.gaps.arrivalsStep(i, j.period)
		} else {
			j.gaps.step(i)
		}
	}
	return sum
}
