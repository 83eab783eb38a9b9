//! Literals as Python's `repr` writes them.

use std::fmt::{self, Formatter, Write};

use crate::Constant;

/// Python's `repr`.
impl fmt::Display for Constant {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => out.write_str("None"),
            Self::Ellipsis => out.write_str("Ellipsis"),
            Self::Bool(value) => out.write_str(if *value { "True" } else { "False" }),
            Self::Int(value) => write!(out, "{value}"),
            Self::Float(bits) => out.write_str(&float(*bits, ".0")),
            Self::Complex(0, imaginary) => write!(out, "{}j", float(*imaginary, "")),
            Self::Complex(real, imaginary) => {
                let imaginary = float(*imaginary, "");
                let sign = if imaginary.starts_with('-') { "" } else { "+" };
                write!(out, "({}{sign}{imaginary}j)", float(*real, ""))
            }
            Self::Str(bytes) => quote(out, bytes, code_points(bytes), is_printable),
            Self::Bytes(bytes) => {
                out.write_char('b')?;
                quote(out, bytes, bytes.iter().map(|&byte| byte.into()), |_| false)
            }
            Self::Other => out.write_str("<constant>"),
        }
    }
}

fn float(bits: u64, after_whole_number: &str) -> String {
    let value = f64::from_bits(bits);
    let mut scientific = format!("{value:e}");
    let Some((mantissa, _)) = scientific.split_once('e') else { return scientific.to_lowercase() };
    // Between two shortest forms that are equally near, Python takes the even one, as rounding does.
    let decimals = mantissa.bytes().filter(u8::is_ascii_digit).count() - 1;
    let rounded = format!("{value:.decimals$e}");
    if rounded.parse() == Ok(value) {
        scientific = rounded;
    }
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..16 if value.fract() == 0.0 => format!("{value}{after_whole_number}"),
        exponent @ -4..16 => format!("{value:.*}", (decimals as i32 - exponent).max(0) as usize),
        exponent => format!("{mantissa}e{exponent:+03}"),
    }
}

fn quote(
    out: &mut Formatter<'_>,
    bytes: &[u8],
    code_points: impl Iterator<Item = u32>,
    is_printable: fn(char) -> bool,
) -> fmt::Result {
    let quote = if bytes.contains(&b'\'') && !bytes.contains(&b'"') { '"' } else { '\'' };
    out.write_char(quote)?;
    for code in code_points {
        match char::from_u32(code) {
            Some(special) if special == quote || special == '\\' => write!(out, "\\{special}"),
            Some(control @ ('\t' | '\n' | '\r')) => write!(out, "{}", control.escape_default()),
            Some(plain @ ' '..='~') => out.write_char(plain),
            Some(plain) if is_printable(plain) => out.write_char(plain),
            _ if code <= 0xff => write!(out, "\\x{code:02x}"),
            _ if code <= 0xffff => write!(out, "\\u{code:04x}"),
            _ => write!(out, "\\U{code:08x}"),
        }?;
    }
    out.write_char(quote)
}

/// Rust escapes the same categories as Python, and also a combining mark that starts a string.
fn is_printable(character: char) -> bool {
    format!(" {character}").escape_debug().count() == 2
}

/// Decodes UTF-8 that may hold surrogates.
fn code_points(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.chunk_by(|_, next| next & 0xc0 == 0x80).map(|unit| {
        let first = u32::from(unit[0]) & (0x7f >> unit[0].leading_ones());
        unit[1..].iter().fold(first, |code, byte| code << 6 | u32::from(byte & 0x3f))
    })
}
