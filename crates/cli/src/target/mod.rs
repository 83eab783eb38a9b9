//! From `path.py:Qualified.name` to live functions.

mod import;
mod members;

use std::collections::HashSet;
use std::path::{self, Path};

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyModule, PyType};

pub use import::loaded;
pub use members::Member;

use crate::failure::Failure;
use crate::nearest;

/// What the command was pointed at.
pub struct Target<'py> {
    /// The module that was imported.
    pub module: Bound<'py, PyAny>,
    /// The module itself, or what the name leads to.
    pub object: Bound<'py, PyAny>,
    /// The part after the colon.
    pub name: Option<String>,
    /// The whole target, as it was typed.
    pub text: String,
}

impl<'py> Target<'py> {
    /// Imports the module and follows the name.
    pub fn load(py: Python<'py>, text: &str) -> Result<Self, Failure> {
        let (place, name) = split(text);
        if place.is_empty() || name.is_some_and(|name| name.split('.').any(str::is_empty)) {
            let form = "path.py or package.module, optionally followed by :Qualified.name";
            return Err(Failure::Explained(format!("'{text}' is not a target; expected {form}")));
        }
        let module = import::import(py, place)?;
        let mut object = module.clone();
        let mut reached = place.to_owned();
        for (index, part) in name.into_iter().flat_map(|name| name.split('.')).enumerate() {
            object = object.getattr(part).map_err(|error| {
                if error.is_instance_of::<PyAttributeError>(py) {
                    let hint = nearest::hint(part, nearest::attribute_names(&object));
                    Failure::Explained(format!("{reached} has no '{part}'{hint}"))
                } else {
                    Failure::during(py, format!("cannot read '{part}' from {reached}"), error)
                }
            })?;
            reached += if index == 0 { ":" } else { "." };
            reached += part;
        }
        Ok(Self { module, object, name: name.map(Into::into), text: text.into() })
    }

    pub fn py(&self) -> Python<'py> {
        self.module.py()
    }

    /// Whether it is a module or a class, which expands to all its functions.
    pub fn is_group(&self) -> bool {
        self.object.is_instance_of::<PyModule>() || self.object.is_instance_of::<PyType>()
    }

    /// Its functions, in the order of their definitions. There is at least one.
    pub fn members(&self) -> Result<Vec<Member<'py>>, Failure> {
        let name = self.name.as_deref().unwrap_or_default();
        if !self.is_group() {
            return Ok(members::of_value(name, &self.object)?);
        }
        let members = members::of_group(name, &self.object)?;
        if members.is_empty() {
            let text = &self.text;
            return Err(Failure::Explained(format!("{text} defines no function of its own in Python")));
        }
        Ok(members)
    }

    /// Like [`members`](Self::members), but a class is kept whole, with its attributes and bases.
    pub fn definitions(&self) -> Result<Vec<Member<'py>>, Failure> {
        let name = self.name.as_deref().unwrap_or_default();
        if self.object.is_instance_of::<PyType>() {
            return Ok(vec![Member { name: name.into(), callable: self.object.clone() }]);
        }
        let Ok(module) = self.object.cast::<PyModule>() else { return self.members() };
        let mut definitions = members::classes_of(module)?;
        if definitions.is_empty() {
            return self.members();
        }
        let classes: HashSet<_> = definitions.iter().map(|class| class.name.clone()).collect();
        let is_method =
            |it: &Member<'_>| it.name.split_once('.').is_some_and(|(top, _)| classes.contains(top));
        definitions.extend(members::of_group("", module)?.into_iter().filter(|it| !is_method(it)));
        Ok(definitions)
    }
}

/// Splits the target into the file or module, and the name after the colon. Colons in drive and folder names are
/// skipped.
fn split(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((place, name)) if !name.contains(path::is_separator) && !Path::new(text).is_file() => {
            (place, Some(name))
        }
        _ => (text, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_follows_the_last_colon() {
        assert_eq!(split("a.b"), ("a.b", None));
        assert_eq!(split("a.py:B.c"), ("a.py", Some("B.c")));
        assert_eq!(split("C:/a.py"), ("C:/a.py", None));
        assert_eq!(split("C:/a.py:f"), ("C:/a.py", Some("f")));
    }
}
