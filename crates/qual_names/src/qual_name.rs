//! The qualified name as a value.

use std::collections::BTreeSet;
use std::fmt;

use livescope_syntax::Constant;

/// One piece of a [`QualName`], in source order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Part {
    /// `]`
    Close,
    /// `name`, at the start of the whole or of a key.
    Symbol(Box<str>),
    /// `0` or `'k'`, at the start of the whole or of a key.
    Literal(Constant),
    /// `.name`
    Attribute(Box<str>),
    /// `[`
    Open,
}

/// A name such as `a`, `a.b` or `a.b[c[0]]`, or the literal that is a key in one.
///
/// It is a flat list of parts, so no operation recurses. A name sorts just before the longer names that start with
/// it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QualName {
    pub(crate) parts: Vec<Part>,
}

impl QualName {
    /// `name`
    pub fn symbol(name: &str) -> Self {
        Self { parts: vec![Part::Symbol(name.into())] }
    }

    /// A literal, to serve as a key.
    pub fn literal(value: Constant) -> Self {
        Self { parts: vec![Part::Literal(value)] }
    }

    /// `self.name`
    pub fn attribute(mut self, name: &str) -> Self {
        self.parts.push(Part::Attribute(name.into()));
        self
    }

    /// `self[key]`
    pub fn item(mut self, key: Self) -> Self {
        self.parts.push(Part::Open);
        self.parts.extend(key.parts);
        self.parts.push(Part::Close);
        self
    }

    /// The name with these parts, if they form one.
    pub fn from_parts(parts: Vec<Part>) -> Option<Self> {
        let (mut depth, mut needs_root) = (0_usize, true);
        for part in &parts {
            if needs_root != matches!(part, Part::Symbol(_) | Part::Literal(_)) {
                return None;
            }
            needs_root = *part == Part::Open;
            depth = (depth + usize::from(needs_root)).checked_sub(usize::from(*part == Part::Close))?;
        }
        (depth == 0 && !needs_root).then_some(Self { parts })
    }

    /// The pieces, as written. There is at least one.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The identifier that it starts with.
    pub fn root(&self) -> Option<&str> {
        match &self.parts[0] {
            Part::Symbol(name) => Some(name),
            _ => None,
        }
    }

    /// Whether it is one identifier.
    pub fn is_symbol(&self) -> bool {
        matches!(self.parts[..], [Part::Symbol(_)])
    }

    /// Whether it is an attribute or an item of another name.
    pub fn is_composite(&self) -> bool {
        self.parts.len() > 1
    }

    /// `b` of `a.b`
    pub fn last_attribute(&self) -> Option<&str> {
        match self.parts.last()? {
            Part::Attribute(name) => Some(name),
            _ => None,
        }
    }

    /// `k` of `a[k]`
    pub fn last_key(&self) -> Option<Self> {
        let (Part::Close, rest) = self.parts.split_last()? else { return None };
        Some(Self { parts: rest[self.owner_lengths().last()? + 1..].into() })
    }

    /// `a` of `a.b` or `a[k]`
    pub fn parent(&self) -> Option<Self> {
        Some(Self { parts: self.parts[..self.owner_lengths().last()?].into() })
    }

    /// Whether `self` is `prefix`, or an attribute or item below it.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.parts.starts_with(&prefix.parts)
    }

    /// Its proper prefixes: `a` and `a.b` for `a.b[c.d]`.
    pub fn owner_set(&self) -> BTreeSet<Self> {
        self.owner_lengths().map(|length| Self { parts: self.parts[..length].into() }).collect()
    }

    /// The identifiers that it needs: `a` and `c` for `a.b[c.d]`.
    pub fn support_set(&self) -> BTreeSet<Self> {
        let symbols = self.parts.iter().filter(|part| matches!(part, Part::Symbol(_)));
        symbols.map(|symbol| Self { parts: vec![symbol.clone()] }).collect()
    }

    /// The simple symbol form, which is a valid identifier: `a_b_sub_0` for `a.b[0]`.
    pub fn ssf(&self) -> String {
        let mut form = String::new();
        for part in &self.parts {
            match part {
                Part::Symbol(name) => form += name,
                Part::Attribute(name) => form.extend(["_", name]),
                Part::Open => form += "_sub_",
                Part::Close => {}
                Part::Literal(value) => {
                    let text =
                        value.as_str().map_or_else(|| value.to_string().replace('-', "neg_"), str::to_owned);
                    form.extend(
                        text.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }),
                    );
                }
            }
        }
        // A literal on its own could be empty, a keyword or a number.
        if self.root().is_none() { format!("_{form}") } else { form }
    }

    fn owner_lengths(&self) -> impl Iterator<Item = usize> {
        let mut depth = 0;
        self.parts.iter().enumerate().filter_map(move |(index, part)| {
            let starts_step = depth == 0 && index > 0;
            depth += i32::from(*part == Part::Open) - i32::from(*part == Part::Close);
            starts_step.then_some(index)
        })
    }
}

impl fmt::Display for QualName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Symbol(name) => out.write_str(name),
            Part::Literal(value) => write!(out, "{value}"),
            Part::Attribute(name) => write!(out, ".{name}"),
            Part::Open => out.write_str("["),
            Part::Close => out.write_str("]"),
        })
    }
}

impl fmt::Debug for QualName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
