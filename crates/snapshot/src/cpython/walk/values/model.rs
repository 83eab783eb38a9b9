//! The user's pydantic models.
//!
//! ```python
//! class Options(pydantic.BaseModel):
//!     top: int = Field(5, gt=0)
//! ```
//!
//! pydantic moves `top` into a table of fields, and compiles the class into a *schema*: nested dicts that say
//! how to validate. Each field counts under its own name, so that a change can name it. The schema counts too,
//! since it is what runs, and a field that is edited later has no effect until the model is rebuilt.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple, PyType};

use crate::DependencyKind;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::guard::{Probe, View};
use crate::cpython::walk::{Object, Task, Walk, known};
use crate::diff::COMPILED_MEMBER;
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// If the class is a model, counts what pydantic made of it, and leaves that out of its members.
    pub(super) fn model_members(&mut self, class: &Bound<'py, PyType>, prefix: &str) -> PyResult<()> {
        if !known::build_model(class)? {
            return Ok(());
        }
        let [fields, validator, description] =
            [known::MODEL_FIELDS, known::MODEL_VALIDATOR, "__doc__"].map(|name| {
                self.ignore_attribute(class, name);
                self.guard.one(class, Probe::Member(&self.identifier(name)))
            });
        known::MODEL_SCRATCH.iter().for_each(|name| self.ignore_attribute(class, name));
        let fields = fields.map(|fields| self.view(&fields, View::Dict)).unwrap_or_default();
        let mut members: Vec<_> =
            fields.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, pair[1].clone()))).collect();
        // The docstring is the model's description in its JSON schema.
        members.extend(description.filter(|it| !it.is_none()).map(|it| ("__doc__".into(), it)));
        members.extend(validator.map(|it| (COMPILED_MEMBER.into(), it)));
        for (name, member) in members {
            let listed = format!("{prefix}.{name}");
            let node = self.depend(name, DependencyKind::Member, Task::Value(member))?;
            self.list_as(node, listed);
        }
        Ok(())
    }

    /// A dict, list or tuple of a schema, without the addresses in its references. Changing it has no effect
    /// on what was compiled from it, so the guard only watches the user's objects inside.
    pub(crate) fn schema(&mut self, schema: &Object<'py>) -> PyResult<()> {
        self.key.tag(Tag::Schema);
        let Ok(entries) = schema.cast_exact::<PyDict>() else {
            return schema.try_iter()?.try_for_each(|item| self.put_schema(&item?));
        };
        let is_node = entries.get_item("type")?.is_some_and(|it| it.is_instance_of::<PyString>());
        for (key, value) in entries.copy()? {
            self.put(&key)?;
            match (text(&key).filter(|_| is_node).as_deref(), text(&value)) {
                (Some("ref" | "schema_ref"), Some(reference)) => {
                    self.key.text(known::name_in_reference(&reference))
                }
                (Some("default" | "expected"), _) => self.put(&value)?,
                (Some("cls"), _) => self.put_described_class(&value)?,
                _ => self.put_schema(&value)?,
            }
        }
        Ok(())
    }

    /// The docstring of a dataclass or a typed dict is in the JSON schema too, unless Python made it up.
    fn put_described_class(&mut self, class: &Object<'py>) -> PyResult<()> {
        self.put(class)?;
        let made_up = format!("{}(", stored_text(class, "__name__").unwrap_or_default());
        let description = self.guard.one(class, Probe::Member(&self.identifier("__doc__")));
        self.put_optional(description.filter(|it| text(it).is_some_and(|it| !it.starts_with(&made_up))))
    }

    fn put_schema(&mut self, part: &Object<'py>) -> PyResult<()> {
        if part.is_exact_instance_of::<PyDict>()
            || part.is_exact_instance_of::<PyList>()
            || part.is_exact_instance_of::<PyTuple>()
        {
            self.link(Task::Schema(part.clone()));
            return Ok(());
        }
        self.put(part)
    }
}
