//! The key parts and the spec of an argument that is not static.
//!
//! | argument | key parts | spec |
//! | --- | --- | --- |
//! | `1.5` | `float` | `float` |
//! | `array`, described by `dtype` | `ndarray, float64` | `(ndarray, float64)` |
//! | `[array, 1.5]` | `-1, list, 2, ndarray, float64, float` | `(list, ((ndarray, float64), float))` |
//! | `{"w": array}` | `-1, dict, 1, "w", ndarray, float64` | `(dict, (("w", (ndarray, float64)),))` |
//! | `[1.5, 2.5]`, with nothing described inside | `list` | `list` |
//!
//! A number in front says how to read the parts that follow, wherever the class alone does not.

use ahash::AHashSet;
use livescope_runtime::{dict, enter};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyTuple};
use smallvec::SmallVec;

use super::describers::{Describer, Describers};
use crate::cpython::Object;
use crate::cpython::equality::is_scalar;
use crate::cpython::key::KeyParts;
use crate::cpython::vectorcall;

const CONTAINER_MARKER: isize = -1;

/// Containers that hold each other several times over can unfold into far more items than they take memory.
const MAX_PARTS: usize = 1 << 22;

pub(super) struct Describing<'a, 'py> {
    pub describers: &'a Describers,
    pub parts: &'a mut KeyParts<'py>,
    pub wants_spec: bool,
}

/// `None` if no spec is wanted.
type Spec<'py> = Option<Object<'py>>;

/// A key, if it is in a dictionary, and a value.
type Items<'py> = SmallVec<[(Option<Object<'py>>, Object<'py>); 8]>;

#[derive(Default)]
struct Search<'py> {
    /// The containers that are being searched, and those in which nothing described was found.
    skipped: AHashSet<usize>,
    /// The latter, held so that no other comes to have the address of one.
    held: Vec<Object<'py>>,
}

#[inline(always)]
fn is_container(value: &Object<'_>) -> bool {
    value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyList>() || value.is_instance_of::<PyDict>()
}

impl<'py> Describing<'_, 'py> {
    #[inline(always)]
    pub fn argument(&mut self, value: &Object<'py>) -> PyResult<Spec<'py>> {
        if let Some(spec) = self.described(value)? {
            return Ok(spec);
        }
        if is_container(value)
            && !self.describers.is_empty()
            && let Some(spec) = self.container(value, &mut None)?
        {
            return Ok(spec);
        }
        Ok(self.by_class(value))
    }

    #[inline(always)]
    fn by_class(&mut self, value: &Object<'py>) -> Spec<'py> {
        self.parts.push(value.get_type().into_any());
        self.wants_spec.then(|| value.get_type().into_any())
    }

    /// `None` if no describer takes it.
    #[inline(always)]
    fn described(&mut self, value: &Object<'py>) -> PyResult<Option<Spec<'py>>> {
        let py = value.py();
        let Some((describer, index)) = self.describers.of(value)? else { return Ok(None) };
        if let Some(index) = index {
            self.parts.push_number(py, index as isize);
        }
        let start = self.parts.values.len();
        self.parts.push(value.get_type().into_any());
        match describer {
            Describer::Attributes(names) => {
                for name in names {
                    self.parts.push(name.read(value)?);
                }
            }
            Describer::Function(function) => {
                self.parts.push(vectorcall::call(function.bind(py), std::slice::from_ref(value))?);
            }
        }
        if !self.wants_spec {
            return Ok(Some(None));
        }
        Ok(Some(Some(PyTuple::new(py, &self.parts.values[start..])?.into_any())))
    }

    /// `None`, with no parts added, if nothing inside is described.
    #[inline(never)]
    fn container(
        &mut self,
        container: &Object<'py>,
        search: &mut Option<Search<'py>>,
    ) -> PyResult<Option<Spec<'py>>> {
        let (py, address) = (container.py(), container.as_ptr().addr());
        if search.as_ref().is_some_and(|search| search.skipped.contains(&address)) {
            return Ok(None);
        }
        enter()?;
        py.check_signals()?;
        if self.has_only_undescribed_scalars(container)? {
            return Ok(None);
        }
        let (items, start) = (items_of(container)?, self.parts.values.len());
        if items.iter().any(|(_, value)| is_container(value)) {
            search.get_or_insert_default().skipped.insert(address);
        }
        self.parts.push_number(py, CONTAINER_MARKER);
        self.parts.push(container.get_type().into_any());
        self.parts.push_number(py, items.len() as isize);
        let (mut specs, mut has_described) = (Vec::new(), false);
        for (key, value) in items {
            self.parts.values.extend(key.clone());
            let mut spec = self.described(&value)?;
            if spec.is_none() && is_container(&value) {
                spec = self.container(&value, search)?;
            }
            has_described |= spec.is_some();
            match (key, spec.unwrap_or_else(|| self.by_class(&value))) {
                (Some(key), Some(spec)) => specs.push(PyTuple::new(py, [key, spec])?.into_any()),
                (_, spec) => specs.extend(spec),
            }
        }
        if !has_described {
            self.parts.values.truncate(start);
            if let Some(search) = search.as_mut().filter(|search| search.skipped.contains(&address)) {
                search.held.push(container.clone());
            }
            return Ok(None);
        }
        if self.parts.values.len() > MAX_PARTS {
            return Err(PyValueError::new_err(format!(
                "describing the items of a call's arguments takes over {MAX_PARTS} values; give the outer container's \
                 class a function in describe"
            )));
        }
        if let Some(search) = search {
            search.skipped.remove(&address);
        }
        let spec = || Ok((container.get_type(), PyTuple::new(py, specs)?).into_pyobject(py)?.into_any());
        self.wants_spec.then(spec).transpose().map(Some)
    }

    /// A quick way past a long list of numbers or strings.
    fn has_only_undescribed_scalars(&self, container: &Object<'py>) -> PyResult<bool> {
        let mut passed_class = std::ptr::null_mut();
        let mut passes = |value: &Object<'py>| -> PyResult<bool> {
            let is_like_last =
                std::mem::replace(&mut passed_class, value.get_type_ptr()) == value.get_type_ptr();
            Ok(is_like_last && !self.describers.has_metaclass()
                || is_scalar(value) && self.describers.of(value)?.is_none())
        };
        let first_other = if let Ok(list) = container.cast::<PyList>() {
            list.iter().map(|value| passes(&value)).find(|it| !matches!(it, Ok(true)))
        } else if let Ok(tuple) = container.cast::<PyTuple>() {
            tuple.as_slice().iter().map(passes).find(|it| !matches!(it, Ok(true)))
        } else {
            dict::entries(container.cast()?)
                .map(|(_, value)| passes(&value))
                .find(|it| !matches!(it, Ok(true)))
        };
        first_other.unwrap_or(Ok(true))
    }
}

fn items_of<'py>(container: &Object<'py>) -> PyResult<Items<'py>> {
    if let Ok(list) = container.cast::<PyList>() {
        Ok(list.iter().map(|value| (None, value)).collect())
    } else if let Ok(tuple) = container.cast::<PyTuple>() {
        Ok(tuple.iter().map(|value| (None, value)).collect())
    } else if let Ok(dict) = container.cast_exact::<PyDict>() {
        Ok(dict::entries(dict).map(|(key, value)| (Some(key), value)).collect())
    } else {
        // An `OrderedDict` has an order of its own.
        let items = container.cast::<PyMapping>()?.items()?.into_iter().map(|item| item.extract());
        items.map(|item| item.map(|(key, value)| (Some(key), value))).collect()
    }
}
