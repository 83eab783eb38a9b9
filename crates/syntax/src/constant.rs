//! The value of a literal.

use rustpython_ast::bigint::BigInt;

/// The value of a literal. Equality is strict: `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Constant {
    /// `None`
    None,
    /// `...`
    Ellipsis,
    /// `True` or `False`
    Bool(bool),
    /// An integer of any size.
    Int(BigInt),
    /// The bits of a float.
    Float(u64),
    /// The bits of the real and the imaginary part.
    Complex(u64, u64),
    /// UTF-8, in which lone surrogates are encoded like any other code point.
    Str(Box<[u8]>),
    /// A `bytes` literal.
    Bytes(Box<[u8]>),
    /// A value that has no literal syntax, such as a tuple in a hand-built `ast.Constant`.
    Other,
}

impl Constant {
    /// The value of `-self`, if this is a number.
    pub fn negated(&self) -> Option<Self> {
        const SIGN: u64 = 1 << 63;
        match self {
            Self::Int(value) => Some(Self::Int(-value)),
            Self::Float(bits) => Some(Self::Float(bits ^ SIGN)),
            Self::Complex(real, imaginary) => Some(Self::Complex(real ^ SIGN, imaginary ^ SIGN)),
            _ => None,
        }
    }

    /// The text of a string that has no lone surrogate.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }
}

impl From<&str> for Constant {
    fn from(text: &str) -> Self {
        Self::Str(text.as_bytes().into())
    }
}

impl From<i64> for Constant {
    fn from(value: i64) -> Self {
        Self::Int(value.into())
    }
}

impl From<f64> for Constant {
    fn from(value: f64) -> Self {
        Self::Float(value.to_bits())
    }
}
