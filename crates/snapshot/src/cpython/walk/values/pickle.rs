//! Objects by what the pickle protocol says that they are.

use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, descriptor, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use super::layout::{Contents, Layout};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{qualname, text};
use crate::cpython::guard::Address;
use crate::cpython::unless_raised;
use crate::cpython::walk::left_out::LeftOut;
use crate::cpython::walk::{Object, Walk};
use crate::tag::Tag;

/// The first in which a large buffer can be handed over without a copy.
const PROTOCOL: u8 = 5;

/// The place of the state in what `__reduce_ex__` gives.
const STATE: usize = 2;

/// The places, in what `__reduce_ex__` gives, of the iterators over list and dictionary items.
const ITERATORS: [usize; 2] = [3, 4];

impl<'py> Walk<'_, 'py> {
    /// True if it is a library's constant, such as a data type, which counts by name.
    pub(crate) fn pickled(&mut self, object: &Object<'py>, layout: &Layout<'py>) -> PyResult<bool> {
        let py = self.py;
        let reduced = match self.reducer(&layout.class) {
            Some(reducer) => reducer.call1((object,)),
            None => object.call_method1(intern!(py, "__reduce_ex__"), (PROTOCOL,)),
        };
        let reduced = unless_raised(py, reduced)?;
        if let Some(name) = reduced.as_ref().filter(|it| it.is_instance_of::<PyString>()).and_then(text) {
            let export = match self.libraries.export(object, Some(&name)) {
                None => self.release_of_global(object, &name)?.map(|release| (release, name.clone())),
                export => export,
            };
            match &export {
                Some((release, name)) => self.key.library_name(release, name),
                None => self.singleton(object, layout, &name)?,
            }
            return Ok(export.is_some());
        }
        let Some(mut parts) = unless_raised(py, reduced.map(parts).transpose())?.flatten() else {
            self.key.tag(Tag::Refused);
            self.opaque(format!("an object of type {}", qualname(&layout.class)));
            return Ok(false);
        };
        self.note_dropped_attributes(object, layout, &parts);
        parts[STATE] = self.in_attribute_order(object, parts[STATE].clone())?;
        // A named tuple's field pickles with its docstring.
        if layout.contents == Contents::Frozen && qualname(&layout.class) == "_tuplegetter" {
            parts = vec![parts[1].get_item(0)?];
        }
        self.key.tag(Tag::Reduced);
        self.descend_into_stand_in()?;
        parts.get(STATE).into_iter().for_each(|state| self.notes.parts.mark_state(state));
        self.put_all(&parts)?;
        if layout.contents != Contents::Frozen {
            self.inner_pickles(&parts)?;
            if layout.is_library {
                self.instance_patches(object)?;
            }
        }
        Ok(false)
    }

    pub(super) fn has_users_pickling(&mut self, class: &Bound<'py, PyType>) -> bool {
        let py = self.py;
        let methods = [intern!(py, "__getstate__"), intern!(py, "__reduce__"), intern!(py, "__reduce_ex__")];
        let mut methods = methods.into_iter().filter_map(|name| class::member(class, name)?.cast_into().ok());
        methods.any(|method| self.libraries.of_function(&method).is_none())
    }

    /// If the user's own code made these parts, notes the attributes that are not among them as they are.
    fn note_dropped_attributes(&mut self, object: &Object<'py>, layout: &Layout<'py>, parts: &[Object<'py>]) {
        if !self.has_users_pickling(&layout.class) {
            return;
        }
        let state = parts[STATE].cast_exact::<PyDict>().ok();
        let slots = layout
            .slots
            .iter()
            .filter_map(|(name, slot)| Some((name.clone(), descriptor::read(slot, object)?)));
        let own = instance_dict(object).and_then(|own| own.copy().ok()).into_iter().flatten();
        let ignored = self.ignored_attributes.get(&Address::of(object));
        let mut dropped: Vec<String> = own
            .chain(slots)
            .filter(|(name, _)| ignored.is_none_or(|ignored| !ignored.iter().any(|it| it.is(name))))
            .filter(|(name, value)| {
                !state.and_then(|state| state.get_item(name).ok()?).is_some_and(|kept| kept.is(value))
            })
            .filter_map(|(name, _)| text(&name))
            .collect();
        dropped.sort_unstable();
        if !dropped.is_empty() {
            self.note_left_out(LeftOut::Dropped(dropped.into()));
        }
    }

    /// An object that pickles as the name of a global.
    fn singleton(&mut self, object: &Object<'py>, layout: &Layout<'py>, name: &str) -> PyResult<()> {
        self.key.field(Tag::Singleton, name.as_bytes());
        match layout.contents {
            Contents::Frozen => Ok(()),
            // A compiled function, such as Cython's, or a ufunc that was made at run time.
            Contents::Foreign => {
                self.opaque(format!("an object of type {}", qualname(&layout.class)));
                Ok(())
            }
            Contents::Nothing => self.attributes(object, layout, Bookkeeping::Wrapper),
            _ => self.stored_state(object, layout),
        }
    }
}

/// The callable, its arguments, the state and the items, with the iterators run to their ends.
fn parts(reduced: Object<'_>) -> PyResult<Vec<Object<'_>>> {
    let py = reduced.py();
    let mut parts = reduced.cast_into::<PyTuple>()?.as_slice().to_vec();
    parts.resize(parts.len().max(6), py.None().into_bound(py));
    // Some classes give their `__dict__` as the state only once something has asked for it.
    if parts[STATE].cast_exact::<PyDict>().is_ok_and(|state| state.is_empty()) {
        parts[STATE] = py.None().into_bound(py);
    }
    for place in ITERATORS {
        if !parts[place].is_none() {
            let items = parts[place].try_iter()?.map(|item| py.check_signals().and(item));
            parts[place] = PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any();
        }
    }
    Ok(parts)
}
