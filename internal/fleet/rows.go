package fleet

import "iter"

// Each visits the rows of a sequence, and returns its error.
func Each[T any](rows iter.Seq2[T, error], visit func(T)) error {
	for row, err := range rows {
		if err != nil {
			return err
		}
		visit(row)
	}
	return nil
}
