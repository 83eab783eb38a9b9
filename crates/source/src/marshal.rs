//! Reads Python's `marshal` format without making Python objects.
//!
//! This is the body of a `.pyc` file: one code object, whose constants hold the code of everything nested in it.
//!
//! `marshal.loads` takes 3.5 times as long on Python 3.11's standard library, and it is documented as unsafe for
//! damaged data. This reader accepts any bytes, and returns `None` if they are damaged or of an unknown format.

use std::ops::Range;

use livescope_syntax::Constant;
use livescope_syntax::ast::bigint::BigInt;
use livescope_syntax::limits::deeper;

/// `MAX_MARSHAL_STACK_DEPTH` in `marshal.c`.
const MAX_DEPTH: usize = 2000;
/// Set in a type byte if later values may refer back to this one.
const FLAG_REF: u8 = 0x80;

/// A range of `bytes` or of `items`.
#[derive(Clone, Copy)]
pub(crate) struct Extent(u32, u32);

impl Extent {
    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// One value. Its content stays in the [`Marshalled`] that it came from.
#[derive(Clone, Copy)]
pub(crate) enum Value {
    None,
    Ellipsis,
    Bool(bool),
    Int(i32),
    /// Digits of 15 bits, the lowest first.
    PositiveLong(Extent),
    NegativeLong(Extent),
    Float(Extent),
    Complex(Extent),
    /// UTF-8, with lone surrogates encoded like any other code point.
    Str(Extent),
    Bytes(Extent),
    Tuple(Extent),
    FrozenSet(Extent),
    /// Start, stop and step.
    Slice(Extent),
    Code(u32),
}

/// The fields of a code object, except its file, its qualified name and its stack size.
pub(crate) struct StoredCode {
    /// Positional, positional-only and keyword-only parameters.
    pub parameter_counts: [i32; 3],
    pub flags: i32,
    pub instructions: Extent,
    pub constants: Value,
    pub names: Value,
    /// The names of locals, cells and free variables, with one byte of kinds for each.
    pub variables: Extent,
    pub variable_kinds: Extent,
    pub name: Extent,
    pub first_line: i32,
    pub line_table: Extent,
    pub exception_table: Extent,
}

/// A marshalled value, with an index of the code objects in it.
#[derive(Default)]
pub(crate) struct Marshalled {
    bytes: Vec<u8>,
    items: Vec<Value>,
    codes: Vec<StoredCode>,
    /// Indexes of `codes`, ordered by first line and then line table.
    by_position: Vec<u32>,
}

impl Marshalled {
    /// Reads the value that starts at `bytes[start]`.
    pub fn read(bytes: Vec<u8>, start: usize) -> Option<Self> {
        u32::try_from(bytes.len()).ok()?;
        let mut reader = Reader {
            bytes: &bytes,
            at: start,
            items: Vec::with_capacity(bytes.len() / 16),
            codes: Vec::with_capacity(bytes.len() / 512),
            referable: Vec::with_capacity(bytes.len() / 32),
        };
        reader.value(0)?;
        let Reader { items, codes, .. } = reader;
        let mut by_position: Vec<u32> = (0..codes.len() as u32).collect();
        let mut marshalled = Self { bytes, items, codes, by_position: Vec::new() };
        by_position.sort_unstable_by_key(|&index| marshalled.position(index));
        marshalled.by_position = by_position;
        Some(marshalled)
    }

    /// The code objects with this first line and line table. The table has columns, so it tells apart the
    /// lambdas of one line.
    pub fn codes_at<'a>(
        &'a self,
        first_line: i32,
        line_table: &'a [u8],
    ) -> impl Iterator<Item = &'a StoredCode> {
        let wanted = (first_line, line_table);
        let first = self.by_position.partition_point(|&index| self.position(index) < wanted);
        let found =
            self.by_position[first..].iter().take_while(move |&&index| self.position(index) == wanted);
        found.map(|&index| self.code(index))
    }

    /// Everything that was given to [`Marshalled::read`].
    pub fn all_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn bytes(&self, span: Extent) -> &[u8] {
        &self.bytes[span.range()]
    }

    pub fn items(&self, span: Extent) -> &[Value] {
        &self.items[span.range()]
    }

    pub fn code(&self, index: u32) -> &StoredCode {
        &self.codes[index as usize]
    }

    /// The value as a literal. `None` for a container or code.
    pub fn literal(&self, value: Value) -> Option<Constant> {
        let bits = |span, at| Some(u64::from_le_bytes(*self.bytes(span).get(at..)?.first_chunk()?));
        Some(match value {
            Value::None => Constant::None,
            Value::Ellipsis => Constant::Ellipsis,
            Value::Bool(flag) => Constant::Bool(flag),
            Value::Int(number) => Constant::Int(number.into()),
            Value::PositiveLong(digits) => Constant::Int(magnitude(self.bytes(digits))),
            Value::NegativeLong(digits) => Constant::Int(-magnitude(self.bytes(digits))),
            Value::Float(span) => Constant::Float(bits(span, 0)?),
            Value::Complex(span) => Constant::Complex(bits(span, 0)?, bits(span, 8)?),
            Value::Str(span) => Constant::Str(self.bytes(span).into()),
            Value::Bytes(span) => Constant::Bytes(self.bytes(span).into()),
            Value::Tuple(_) | Value::FrozenSet(_) | Value::Slice(_) | Value::Code(_) => return None,
        })
    }

    fn position(&self, index: u32) -> (i32, &[u8]) {
        let code = self.code(index);
        (code.first_line, self.bytes(code.line_table))
    }
}

/// Eight digits of 15 bits make 15 bytes.
fn magnitude(digits: &[u8]) -> BigInt {
    let mut bytes = Vec::with_capacity(digits.len() + 16);
    for group in digits.chunks(16) {
        let highest_first = group.rchunks_exact(2).map(|digit| u16::from_le_bytes([digit[0], digit[1]]));
        let packed = highest_first.fold(0_u128, |packed, digit| packed << 15 | u128::from(digit));
        bytes.extend_from_slice(&packed.to_le_bytes()[..15]);
    }
    // The last byte holds the sign.
    bytes.push(0);
    BigInt::from_signed_bytes_le(&bytes)
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    items: Vec<Value>,
    codes: Vec<StoredCode>,
    /// The targets of back-references. A value is `None` until it is complete, so no value can contain itself.
    referable: Vec<Option<Value>>,
}

impl Reader<'_> {
    #[inline]
    fn value(&mut self, depth: usize) -> Option<Value> {
        let tag = self.byte()?;
        if tag == b'r' {
            let index = self.length()?;
            return *self.referable.get(index)?;
        }
        let index = self.referable.len();
        if tag & FLAG_REF != 0 {
            self.referable.push(None);
        }
        let value = self.content(tag & !FLAG_REF, depth)?;
        if tag & FLAG_REF != 0 {
            self.referable[index] = Some(value);
        }
        Some(value)
    }

    fn content(&mut self, tag: u8, depth: usize) -> Option<Value> {
        Some(match tag {
            b'N' => Value::None,
            b'.' => Value::Ellipsis,
            b'T' | b'F' => Value::Bool(tag == b'T'),
            b'i' => Value::Int(self.int()?),
            b'l' => {
                let size = self.int()?;
                let digits = self.take((size.unsigned_abs() as usize).checked_mul(2)?)?;
                if size < 0 { Value::NegativeLong(digits) } else { Value::PositiveLong(digits) }
            }
            b'g' => Value::Float(self.take(8)?),
            b'y' => Value::Complex(self.take(16)?),
            b'z' | b'Z' => Value::Str(self.byte().and_then(|length| self.take(length.into()))?),
            b'a' | b'A' | b'u' | b't' => Value::Str(self.length().and_then(|length| self.take(length))?),
            b's' => Value::Bytes(self.length().and_then(|length| self.take(length))?),
            b')' => Value::Tuple(self.byte().and_then(|length| self.items(length.into(), depth))?),
            b'(' => Value::Tuple(self.length().and_then(|length| self.items(length, depth))?),
            b'>' => Value::FrozenSet(self.length().and_then(|length| self.items(length, depth))?),
            b':' => Value::Slice(self.items(3, depth)?),
            b'c' if depth < MAX_DEPTH => deeper(|| self.code(depth + 1))?,
            _ => return None,
        })
    }

    fn items(&mut self, length: usize, depth: usize) -> Option<Extent> {
        let (start, end) = (self.items.len(), self.items.len().checked_add(length)?);
        // Each item takes at least a byte.
        if end > self.bytes.len() || depth >= MAX_DEPTH {
            return None;
        }
        self.items.resize(end, Value::None);
        deeper(|| {
            for index in start..end {
                self.items[index] = self.value(depth + 1)?;
            }
            Some(Extent(start as u32, end as u32))
        })
    }

    fn code(&mut self, depth: usize) -> Option<Value> {
        let parameter_counts = [self.int()?, self.int()?, self.int()?];
        let (_stack_size, flags) = (self.int()?, self.int()?);
        let Value::Bytes(instructions) = self.value(depth)? else { return None };
        let (constants, names) = (self.value(depth)?, self.value(depth)?);
        let Value::Tuple(variables) = self.value(depth)? else { return None };
        let Value::Bytes(variable_kinds) = self.value(depth)? else { return None };
        let _file = self.value(depth)?;
        let Value::Str(name) = self.value(depth)? else { return None };
        let (_qualified_name, first_line) = (self.value(depth)?, self.int()?);
        let Value::Bytes(line_table) = self.value(depth)? else { return None };
        let Value::Bytes(exception_table) = self.value(depth)? else { return None };
        self.codes.push(StoredCode {
            parameter_counts,
            flags,
            instructions,
            constants,
            names,
            variables,
            variable_kinds,
            name,
            first_line,
            line_table,
            exception_table,
        });
        Some(Value::Code(self.codes.len() as u32 - 1))
    }

    fn take(&mut self, length: usize) -> Option<Extent> {
        let end = self.at.checked_add(length).filter(|&end| end <= self.bytes.len())?;
        Some(Extent(std::mem::replace(&mut self.at, end) as u32, end as u32))
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    fn int(&mut self) -> Option<i32> {
        let bytes = *self.bytes.get(self.at..)?.first_chunk()?;
        self.at += 4;
        Some(i32::from_le_bytes(bytes))
    }

    fn length(&mut self) -> Option<usize> {
        self.int()?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A code object `f` on line 7 whose constants are `-(2 ** 40)`, `"k"` and `"k"` again.
    fn sample() -> Vec<u8> {
        let parts: [&[u8]; 6] = [
            b"c",
            &[0; 20],
            b"s\x02\0\0\0ab",
            b")\x03l\xfd\xff\xff\xff\0\0\0\0\0\x04\xfa\x01kr\0\0\0\0",
            b")\0)\0s\0\0\0\0z\x04m.pyz\x01fz\x01f",
            b"\x07\0\0\0s\x01\0\0\0Ls\0\0\0\0",
        ];
        parts.concat()
    }

    #[test]
    fn code_is_found_by_its_position() {
        let marshalled = Marshalled::read(sample(), 0).unwrap();
        assert_eq!(marshalled.codes_at(7, b"M").count() + marshalled.codes_at(6, b"L").count(), 0);
        let code = marshalled.codes_at(7, b"L").next().unwrap();
        let Value::Tuple(constants) = code.constants else { panic!("constants are a tuple") };
        let found: Vec<_> = marshalled.items(constants).iter().map(|&it| marshalled.literal(it)).collect();
        assert_eq!(found, [Some((-(1_i64 << 40)).into()), Some("k".into()), Some("k".into())]);
    }

    #[test]
    fn what_is_cut_short_cyclic_or_bottomless_is_refused() {
        assert!((0..sample().len()).all(|length| Marshalled::read(sample()[..length].into(), 0).is_none()));
        assert!(Marshalled::read(b"\xa9\x01r\0\0\0\0".into(), 0).is_none());
        assert!(Marshalled::read(b")\x01".repeat(100_000), 0).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn damage_never_gives_a_span_outside_the_bytes(at in 0..sample().len(), byte: u8) {
            let mut bytes = sample();
            bytes[at] = byte;
            let marshalled = Marshalled::read(bytes, 0).unwrap_or_default();
            for &item in &marshalled.items {
                let is_literal = !matches!(item, Value::Tuple(_) | Value::FrozenSet(_) | Value::Slice(_));
                prop_assert_eq!(marshalled.literal(item).is_some(), is_literal);
            }
        }
    }
}
