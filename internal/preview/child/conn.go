package child

import (
	"bufio"
	"encoding/gob"
	"io"
	"os"
)

// Conn joins a child and its parent. Each end must know what the other sends next.
type Conn struct {
	in, out *os.File
	reader  *bufio.Reader
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func newConn(in, out *os.File) *Conn {
	// Given a bufio.Reader, gob reads no further than its message, so plain bytes can follow one.
	reader := bufio.NewReader(in)
	return &Conn{in: in, out: out, reader: reader, encoder: gob.NewEncoder(out), decoder: gob.NewDecoder(reader)}
}

// Send writes a message.
func (c *Conn) Send(message any) error { return c.encoder.Encode(message) }

// Receive reads a message into a pointer to a zero value.
func (c *Conn) Receive(message any) error { return c.decoder.Decode(message) }

// SendBytes writes data without the copies that a message costs.
func (c *Conn) SendBytes(data []byte) error {
	_, err := c.out.Write(data)
	return err
}

// ReceiveBytes fills data.
func (c *Conn) ReceiveBytes(data []byte) error {
	_, err := io.ReadFull(c.reader, data)
	return err
}

func (c *Conn) close() {
	c.in.Close()
	c.out.Close()
}
