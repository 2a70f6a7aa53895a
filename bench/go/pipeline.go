package main

const bodySize = 48

type parcel struct {
	next  *parcel
	body  *[bodySize]byte
	value int64
}

type stage struct {
	in, out chan *parcel
	sum     int64
	gaps    gaps
}

func (s *stage) derive(from *parcel, seed int64) (batch *parcel) {
	const batchSize = 256
	for i := int64(0); i < batchSize; i++ {
		value := seed + i
		if from != nil {
			value, from = from.value+int64(from.body[bodySize-1])+1, from.next
		}
		batch = &parcel{batch, (*[bodySize]byte)(filled(bodySize, byte(value))), value}
		s.gaps.step(i)
	}
	return batch
}

func (s *stage) run(j *job, done chan *stage) {
	const batches, kept = 10_000, 128
	latest := make([]*parcel, kept*j.scale)
	for i, n := int64(0), j.steps(batches); i < n; i++ {
		var batch *parcel
		if s.in != nil {
			batch = <-s.in
		}
		s.gaps.resume()
		oldest := &latest[i%int64(len(latest))]
		if *oldest != nil {
			s.sum += (*oldest).value
		}
		*oldest = batch
		if s.out != nil {
			s.out <- s.derive(batch, i)
		}
	}
	done <- s
}

// pipeline is eight goroutines in a row; each keeps what it gets a while and sends new batches on.
func pipeline(j *job) (sum int64) {
	const stages, queue = 8, 16
	var in chan *parcel
	done := make(chan *stage)
	for i := 0; i < stages; i++ {
		s := &stage{in: in}
		if i < stages-1 {
			s.out = make(chan *parcel, queue)
		}
		in = s.out
		go s.run(j, done)
	}
	for i := 0; i < stages; i++ {
		s := <-done
		j.gaps.add(&s.gaps)
		sum += s.sum
	}
	j.gaps.resume()
	return sum
}
