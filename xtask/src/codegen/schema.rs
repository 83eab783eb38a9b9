//! Reads `python.schema`.

use anyhow::{Context, Result};

/// Kinds that can stand in the same place, such as statements.
pub struct Family {
    pub name: &'static str,
    pub has_positions: bool,
    pub is_enum: bool,
    pub kinds: Vec<Kind>,
}

pub struct Kind {
    pub name: &'static str,
    pub lowers_to: Option<&'static str>,
    pub is_lowered_by_hand: bool,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: &'static str,
    pub type_name: &'static str,
    /// Empty, `?`, `*` or `?*`.
    pub count: &'static str,
    pub is_in_rustpython: bool,
}

pub fn read() -> Result<Vec<Family>> {
    let mut families: Vec<Family> = Vec::new();
    for line in
        include_str!("python.schema").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if line.starts_with('[') {
            let header = line.trim_matches(['[', ']']);
            let (name, flag) = header.split_once(' ').unwrap_or((header, ""));
            families.push(Family {
                name,
                has_positions: flag == "positions",
                is_enum: flag == "enum",
                kinds: Vec::new(),
            });
        } else {
            let family = families.last_mut().context("the schema must start with a family")?;
            family.kinds.push(Kind::read(line)?);
        }
    }
    Ok(families)
}

impl Family {
    /// Whether it has one kind, named as itself: a struct in rustpython-ast, not an enum.
    pub fn is_struct(&self) -> bool {
        self.kinds[0].name == self.name
    }

    pub fn rust_name(&self) -> String {
        rust_name(self.name)
    }

    /// The name for use in a function's name.
    pub fn snake_name(&self) -> String {
        snake_name(self.name)
    }

    /// The kinds that rustpython-ast has.
    pub fn native_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.iter().filter(|kind| kind.lowers_to.is_none())
    }
}

impl Kind {
    fn read(line: &'static str) -> Result<Self> {
        let (head, fields) = line.split_once(' ').unwrap_or((line, ""));
        let (name, lowers_to) =
            head.split_once('>').map_or((head, None), |(name, other)| (name, Some(other)));
        Ok(Self {
            name: name.trim_end_matches('!'),
            lowers_to,
            is_lowered_by_hand: name.ends_with('!'),
            fields: fields.split_whitespace().map(Field::read).collect::<Result<_>>()?,
        })
    }

    pub fn rust_name(&self) -> String {
        rust_name(self.name)
    }
}

impl Field {
    fn read(text: &'static str) -> Result<Self> {
        let (name, shape) = text.split_once(':').with_context(|| format!("field {text} has no type"))?;
        let type_name = shape.trim_end_matches(['?', '*']);
        let count = &shape[type_name.len()..];
        Ok(Self {
            name: name.trim_start_matches('+'),
            type_name,
            count,
            is_in_rustpython: !name.starts_with('+'),
        })
    }

    pub fn rust_name(&self) -> &str {
        if self.name == "type" { "type_" } else { self.name }
    }
}

pub fn snake_name(name: &str) -> String {
    match name {
        "boolop" | "unaryop" | "cmpop" => name.replace("op", "_op"),
        "excepthandler" => "except_handler".into(),
        "withitem" => "with_item".into(),
        _ => name.into(),
    }
}

pub fn rust_name(name: &str) -> String {
    snake_name(name).split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
