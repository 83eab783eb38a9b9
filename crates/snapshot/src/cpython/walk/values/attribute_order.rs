//! The order in which attributes were set, which counts only if some code can see it.
//!
//! ```python
//! a, b = SimpleNamespace(x=1, y=2), SimpleNamespace(y=2, x=1)
//! def f(it): return it.x + it.y     # gives the same for both
//! def g(it): return list(vars(it))  # does not
//! ```
//!
//! Attributes are sorted until the walk meets `vars` or `__dict__`. If sorting has moved any by then, the
//! walk is done again.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::cpython::guard::instance_dict;
use crate::cpython::walk::{Object, PartName, Walk};

#[derive(Clone, Copy, Default)]
pub(crate) struct AttributeOrder {
    is_read: bool,
    was_changed: bool,
}

impl AttributeOrder {
    /// Whether this walk has sorted what it should not have.
    pub fn was_wrongly_changed(self) -> bool {
        self.is_read && self.was_changed
    }

    /// What the next walk of the same target starts with.
    pub fn carried_over(self) -> Self {
        Self { was_changed: false, ..self }
    }
}

fn name_of<'a>(name: &'a Object<'_>) -> Option<&'a str> {
    name.cast_exact::<PyString>().ok()?.to_str().ok()
}

impl<'py> Walk<'_, 'py> {
    /// Notes that the running code can list an object's attributes.
    pub(crate) fn note_attribute_order_is_read(&mut self) {
        self.attribute_order.is_read |= self.key.is_on();
    }

    /// `entries` has names and values, by turns.
    pub(crate) fn put_attributes(&mut self, entries: &[Object<'py>]) -> PyResult<()> {
        let is_sorted = || entries.iter().step_by(2).is_sorted_by_key(name_of);
        if self.attribute_order.is_read || !self.key.is_on() || is_sorted() {
            return self.put_pairs(entries, PartName::Attribute);
        }
        self.attribute_order.was_changed = true;
        let mut pairs: Vec<_> = entries.chunks_exact(2).collect();
        pairs.sort_by_key(|pair| name_of(&pair[0]));
        self.key.number(entries.len());
        pairs.into_iter().try_for_each(|pair| self.put_part(PartName::Attribute(&pair[0]), &pair[1]))
    }

    /// The state that an object pickles with, with its attributes sorted. Other keys keep their order.
    pub(super) fn in_attribute_order(
        &mut self,
        object: &Object<'py>,
        state: Object<'py>,
    ) -> PyResult<Object<'py>> {
        let Some(attributes) = instance_dict(object).filter(|_| !self.attribute_order.is_read) else {
            return Ok(state);
        };
        // An object with slots gives its dictionary and then its slots.
        let pair = state.cast_exact::<PyTuple>().ok().map(|it| it.as_slice()).filter(|it| it.len() == 2);
        let Ok(dict) = pair.map_or(&state, |pair| &pair[0]).cast_exact::<PyDict>() else { return Ok(state) };
        let mut entries: Vec<_> = dict.copy()?.into_iter().collect();
        let rank = |(key, _): &(Object<'py>, Object<'py>)| {
            name_of(key).filter(|_| attributes.contains(key).unwrap_or(false)).map(str::to_owned)
        };
        self.attribute_order.was_changed |= !entries.is_sorted_by_key(rank) || dict.is(&attributes);
        entries.sort_by_cached_key(rank);
        let sorted = PyDict::new(self.py);
        entries.into_iter().try_for_each(|(key, value)| sorted.set_item(key, value))?;
        match pair {
            Some(pair) => Ok(PyTuple::new(self.py, [sorted.as_any(), &pair[1]])?.into_any()),
            None => Ok(sorted.into_any()),
        }
    }
}
