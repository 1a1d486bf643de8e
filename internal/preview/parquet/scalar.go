package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// scalar shows the values of one stored column, which it is given in the plain encoding.
type scalar struct {
	name string
	show func([]byte) table.Cell
	// quoted is set for text, which needs quotes inside a list.
	quoted bool
}

var widths = map[format.Type]int{
	format.Boolean: 1,
	format.Int32:   4,
	format.Int64:   8,
	format.Int96:   12,
	format.Float:   4,
	format.Double:  8,
}

func scalarOf(e format.SchemaElement) (scalar, error) {
	physical := e.Type.V
	width := widths[physical]
	if physical == format.FixedLenByteArray {
		width = int(e.TypeLength.V)
	}
	if !e.Type.Valid || width <= 0 && physical != format.ByteArray {
		return scalar{}, errDamaged
	}
	s := logicalScalar(e, width)
	if s.show == nil {
		s = physicalScalar(physical)
	}
	return s, nil
}

func printed(name string, text func([]byte) string) scalar {
	return scalar{name: name, show: func(v []byte) table.Cell { return table.Cell{Text: text(v)} }}
}

func signed(v []byte) int64 {
	if len(v) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(v)))
	}
	return int64(binary.LittleEndian.Uint64(v))
}

func showSigned(v []byte) string { return strconv.FormatInt(signed(v), 10) }

func showUnsigned(v []byte) string {
	return strconv.FormatUint(uint64(signed(v))&(math.MaxUint64>>(64-8*len(v))), 10)
}

const timestampLayout = "2006-01-02 15:04:05.999999999"

func physicalScalar(physical format.Type) scalar {
	switch physical {
	case format.Boolean:
		return printed("boolean", func(v []byte) string { return strconv.FormatBool(v[0] != 0) })
	case format.Int32, format.Int64:
		return printed(strings.ToLower(physical.String()), showSigned)
	case format.Int96:
		return printed("timestamp", func(v []byte) string {
			const julianDayOf1970 = 2440588
			return time.Unix((signed(v[8:])-julianDayOf1970)*86400, signed(v[:8])).UTC().Format(timestampLayout)
		})
	case format.Float:
		return scalar{name: "float", show: func(v []byte) table.Cell {
			return table.Float(float64(math.Float32frombits(uint32(signed(v)))), 32)
		}}
	case format.Double:
		return scalar{name: "double", show: func(v []byte) table.Cell {
			return table.Float(math.Float64frombits(uint64(signed(v))), 64)
		}}
	}
	return scalar{name: "binary", show: func(v []byte) table.Cell { return table.Binary(v, int64(len(v))) }}
}

// logicalTypes stand for the marks that older writers use.
var logicalTypes = map[deprecated.ConvertedType]format.LogicalTypeValue{
	deprecated.UTF8:            &format.StringType{},
	deprecated.Enum:            &format.EnumType{},
	deprecated.Json:            &format.JsonType{},
	deprecated.Date:            &format.DateType{},
	deprecated.TimeMillis:      &format.TimeType{Unit: milliseconds},
	deprecated.TimeMicros:      &format.TimeType{Unit: microseconds},
	deprecated.TimestampMillis: &format.TimestampType{IsAdjustedToUTC: true, Unit: milliseconds},
	deprecated.TimestampMicros: &format.TimestampType{IsAdjustedToUTC: true, Unit: microseconds},
	deprecated.Uint8:           &format.IntType{BitWidth: 8},
	deprecated.Uint16:          &format.IntType{BitWidth: 16},
	deprecated.Uint32:          &format.IntType{BitWidth: 32},
	deprecated.Uint64:          &format.IntType{BitWidth: 64},
}

var (
	milliseconds = format.TimeUnit{Value: &format.MilliSeconds{}}
	microseconds = format.TimeUnit{Value: &format.MicroSeconds{}}
)

// logicalScalar gives the zero value if the column is only what it is stored as.
func logicalScalar(e format.SchemaElement, width int) scalar {
	logical := e.LogicalType.Value
	if logical == nil && e.ConvertedType.Valid {
		logical = logicalTypes[e.ConvertedType.V]
		if e.ConvertedType.V == deprecated.Decimal {
			logical = &format.DecimalType{Scale: e.Scale.V, Precision: e.Precision.V}
		}
	}
	whole := e.Type.V == format.Int32 || e.Type.V == format.Int64
	bytes := e.Type.V == format.ByteArray || e.Type.V == format.FixedLenByteArray
	switch t := logical.(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		if bytes {
			return scalar{name: "string", quoted: true, show: table.String}
		}
	case *format.UUIDType:
		if bytes && width == 16 {
			return printed("uuid", func(v []byte) string {
				return fmt.Sprintf("%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
			})
		}
	case *format.Float16Type:
		if bytes && width == 2 {
			return scalar{name: "float16", show: func(v []byte) table.Cell {
				return table.Float(halfFloat(binary.LittleEndian.Uint16(v)), 32)
			}}
		}
	case *format.DecimalType:
		if (whole || bytes) && 0 <= t.Scale && t.Scale <= maxDecimalDigits {
			name := fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
			return scalar{name: name, show: func(v []byte) table.Cell { return decimal(v, whole, int(t.Scale)) }}
		}
	default:
		if whole {
			return wholeScalar(logical)
		}
	}
	return scalar{}
}

func wholeScalar(logical format.LogicalTypeValue) scalar {
	switch t := logical.(type) {
	case *format.NullType:
		return printed("null", showSigned)
	case *format.IntType:
		if t.IsSigned {
			return printed(fmt.Sprint("int", t.BitWidth), showSigned)
		}
		return printed(fmt.Sprint("uint", t.BitWidth), showUnsigned)
	case *format.DateType:
		return printed("date", func(v []byte) string { return time.Unix(signed(v)*86400, 0).UTC().Format(time.DateOnly) })
	case *format.TimeType:
		return printed("time", func(v []byte) string { return instant(signed(v), t.Unit).Format("15:04:05.999999999") })
	case *format.TimestampType:
		name := "timestamp"
		if t.IsAdjustedToUTC {
			name += " (UTC)"
		}
		return printed(name, func(v []byte) string { return instant(signed(v), t.Unit).Format(timestampLayout) })
	}
	return scalar{}
}

func instant(n int64, unit format.TimeUnit) time.Time {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return time.UnixMilli(n).UTC()
	case *format.MicroSeconds:
		return time.UnixMicro(n).UTC()
	}
	return time.Unix(0, n).UTC()
}

const maxDecimalDigits = 100

// decimal reads a whole number, or else bytes in big-endian two's complement.
func decimal(v []byte, whole bool, scale int) table.Cell {
	n := new(big.Int)
	switch {
	case whole:
		n.SetInt64(signed(v))
	case len(v) == 0 || len(v) > maxDecimalDigits:
		return table.Binary(v, int64(len(v)))
	default:
		n.SetBytes(v)
		if v[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
		}
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return table.Cell{Text: new(big.Rat).SetFrac(n, unit).FloatString(scale)}
}

func halfFloat(bits uint16) float64 {
	sign := 1 - 2*float64(bits>>15)
	power := int(bits >> 10 & 0x1f)
	fraction := float64(bits & 0x3ff)
	switch {
	case power == 0:
		return sign * math.Ldexp(fraction, -24)
	case power < 0x1f:
		return sign * math.Ldexp(1024+fraction, power-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}
