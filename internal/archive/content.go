package archive

import "io"

// contentReader reads files, one at a time.
type contentReader struct {
	*reader
	name   string
	chunks chunkList
	// skip is how much of the first chunk is not wanted, and left how much of the range is still to come.
	skip, left int64
	// data is the chunk whose hash is held, which the next is likely to equal in a copied file.
	data []byte
	held hash
}

// open makes Read give up to length bytes of a file, from offset.
func (c *contentReader) open(n *node, offset, length int64) (err error) {
	c.name, c.skip = string(n.Path), min(offset, n.Size)
	c.left = min(length, n.Size-c.skip)
	c.chunks, err = c.reader.chunks(n)
	return err
}

// current returns the chunk that is read next, and how much of it is still wanted.
func (c *contentReader) current() (chunk, int64) {
	for c.skip >= c.chunks[0].size {
		c.skip, c.chunks = c.skip-c.chunks[0].size, c.chunks[1:]
	}
	return c.chunks[0], min(c.chunks[0].size-c.skip, c.left)
}

func (c *contentReader) advance(n int64) {
	c.skip += n
	c.left -= n
}

func (c *contentReader) SkipHole() (int64, error) {
	if c.left == 0 {
		return 0, nil
	}
	next, wanted := c.current()
	if !next.isHole() {
		return 0, nil
	}
	c.advance(wanted)
	return wanted, nil
}

func (c *contentReader) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.EOF
	}
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	next, wanted := c.current()
	p = p[:min(int64(len(p)), wanted)]
	if next.isHole() {
		clear(p)
	} else {
		if err := c.load(next); err != nil {
			return 0, err
		}
		copy(p, c.data[c.skip:])
	}
	c.advance(int64(len(p)))
	return len(p), nil
}

func (c *contentReader) load(next chunk) (err error) {
	if next.hash != c.held {
		c.held = hash{}
		if c.data, err = c.blob(c.data, next.hash, c.name); err != nil {
			return err
		}
		c.held = next.hash
	}
	if int64(len(c.data)) != next.size {
		return damaged("%s has the wrong size", c.name)
	}
	return nil
}
