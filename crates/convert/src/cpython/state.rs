//! The variables, attributes and items that staged code stores to.

use livescope_anno::NodeId;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyList, PyString};

use super::stage::Stage;
use super::{Object, Site, unset};
use crate::liveness::{Live, UnboundRead};
use crate::region::{Path, Step, Variable};

/// Where a value is kept.
pub(super) enum Location<'py> {
    Cell(Object<'py>),
    Attribute(Object<'py>, Bound<'py, PyString>),
    /// Also a global.
    Item(Object<'py>, Object<'py>),
}

impl<'py> Location<'py> {
    /// `None` if it is unbound.
    pub fn get(&self) -> PyResult<Option<Object<'py>>> {
        match self {
            Self::Cell(cell) => unless_raised(cell.py(), cell.getattr(intern!(cell.py(), "cell_contents"))),
            Self::Attribute(object, name) => unless_raised(object.py(), object.getattr(name)),
            // This must not make a `defaultdict` add the key.
            Self::Item(container, key) => match container.cast::<PyDict>() {
                Ok(dict) => Ok(unless_raised(key.py(), dict.get_item(key))?.flatten()),
                Err(_) => unless_raised(key.py(), container.get_item(key)),
            },
        }
    }

    pub fn set(&self, value: Option<&Object<'py>>) -> PyResult<()> {
        match (self, value) {
            (Self::Cell(cell), Some(value)) => cell.setattr(intern!(cell.py(), "cell_contents"), value),
            (Self::Cell(cell), None) => cell.delattr(intern!(cell.py(), "cell_contents")),
            (Self::Attribute(object, name), Some(value)) => object.setattr(name, value),
            (Self::Attribute(object, name), None) => object.delattr(name),
            (Self::Item(container, key), Some(value)) => container.set_item(key, value),
            (Self::Item(container, key), None) => container.del_item(key),
        }
    }

    fn is_same_as(&self, other: &Self) -> PyResult<bool> {
        Ok(match (self, other) {
            (Self::Cell(one), Self::Cell(other)) => one.is(other),
            (Self::Attribute(one, name), Self::Attribute(other, other_name)) => {
                one.is(other) && name.is(other_name)
            }
            (Self::Item(one, key), Self::Item(other, other_key)) => one.is(other) && key.eq(other_key)?,
            _ => false,
        })
    }

    /// Whether it is an instance's attribute whose value now comes from the class.
    fn is_inherited(&self) -> PyResult<bool> {
        let Self::Attribute(object, name) = self else { return Ok(false) };
        let has_setter =
            |member: Object<'py>| class::member(&class::of(&member), intern!(name.py(), "__set__")).is_some();
        let is_plain_member =
            class::member(&class::of(object), name).is_some_and(|member| !has_setter(member));
        Ok(is_plain_member && !instance_dict(object).map_or(Ok(false), |own| own.contains(name))?)
    }
}

/// What a slot holds at the end of one path.
#[derive(Clone)]
pub(super) enum Held<'py> {
    Value(Object<'py>),
    /// A value that only the back end has kept.
    Forgotten,
    /// Nothing on this path reads it.
    Dead,
    Unbound,
}

impl<'py> Held<'py> {
    pub fn to_object(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        if let Self::Value(value) = self { Ok(value.clone()) } else { unset(py).cloned() }
    }
}

pub(super) struct Slot<'a, 'py> {
    pub name: String,
    /// `None` for an attribute or an item, which is always live.
    variable: Option<Variable<'a>>,
    location: Location<'py>,
    /// Its value before the staged code.
    pub saved: Option<Object<'py>>,
    was_inherited: bool,
}

impl<'py> Slot<'_, 'py> {
    /// `UNSET` unbinds it.
    pub fn set(&self, value: Option<&Object<'py>>) -> PyResult<()> {
        let value = value.filter(|value| !unset(value.py()).is_ok_and(|unset| value.is(unset)));
        match (self.location.get()?, value) {
            (None, None) => Ok(()),
            (Some(old), Some(new)) if old.is(new) => Ok(()),
            _ => self.location.set(value),
        }
    }

    fn restore(&self) -> PyResult<()> {
        match self.was_inherited {
            true if self.location.is_inherited()? => Ok(()),
            true => self.location.set(None),
            false => self.set(self.saved.as_ref()),
        }
    }
}

/// Everything that a region stores to.
pub(super) struct State<'a, 'py> {
    stage: &'a Stage<'py>,
    /// The last of the region's subtrees.
    last: NodeId,
    /// Those that may be read later. The back end gets them.
    pub slots: Vec<Slot<'a, 'py>>,
    /// The others. They are only restored.
    temporaries: Vec<Slot<'a, 'py>>,
}

impl<'a, 'py> State<'a, 'py> {
    /// `live` is what may be live wherever the region is left.
    pub fn of(stage: &'a Stage<'py>, roots: &[NodeId], live: &Live) -> PyResult<Self> {
        let program = stage.program();
        let last = roots.iter().max().copied().unwrap_or(program.tree.root());
        let mut state = Self { stage, last, slots: Vec::new(), temporaries: Vec::new() };
        let mut written = program.variables(roots, &[]);
        written.retain(|variable| variable.is_written);
        for &variable in written.iter().chain(&program.written_by_closures(roots)) {
            state.add(variable.name.into(), Some(variable), stage.locate(&variable)?, live)?;
        }
        let is_fixed =
            |variable: &Variable<'_>| written.binary_search_by_key(&variable.name, |it| it.name).is_err();
        for mut path in program.stored_members(roots).filter_map(|node| program.path(node)) {
            if is_fixed(&path.root)
                && let Some(location) = stage.stored_location(&mut path, is_fixed)?
            {
                state.add(path.to_string(), path.steps.is_empty().then_some(path.root), location, live)?;
            }
        }
        Ok(state)
    }

    pub fn names(&self) -> Vec<String> {
        self.slots.iter().map(|slot| slot.name.clone()).collect()
    }

    /// What each slot holds now, on a path where `live` is live.
    pub fn read(&self, live: &Live) -> PyResult<Vec<Held<'py>>> {
        let read = |slot: &Slot<'a, 'py>| match self.is_live(slot.variable.as_ref(), live)? {
            true => Ok(slot.location.get()?.map_or(Held::Unbound, Held::Value)),
            false => Ok(Held::Dead),
        };
        self.slots.iter().map(read).collect()
    }

    /// Puts back the values from before the staged code.
    pub fn restore(&self) -> PyResult<()> {
        self.slots.iter().chain(&self.temporaries).rev().try_for_each(Slot::restore)
    }

    /// Deals with a live slot that is bound on some paths only. Returns whether it may keep the value that the
    /// back end gives it; if not, it is to be left unbound, so that a read fails.
    pub fn allow_unbound(&self, slot: &Slot<'a, 'py>, site: &Site, cause: &str) -> PyResult<bool> {
        let liveness = self.stage.liveness()?;
        let mut labels = site.stores(&slot.name);
        match slot.variable.as_ref().map(|variable| liveness.unbound_read(variable, self.last)) {
            Some(UnboundRead::Nowhere) => return Ok(true),
            Some(UnboundRead::InLaterTurn) => return Ok(false),
            Some(UnboundRead::After(read)) => labels.extend(read.map(|read| (read, "read here"))),
            None => {}
        }
        let message = format!("'{}' is unbound {cause}. Give it a value first.", slot.name);
        Err(site.error(self.stage.py, &message, &labels))
    }

    fn is_live(&self, variable: Option<&Variable<'a>>, live: &Live) -> PyResult<bool> {
        let liveness = self.stage.liveness()?;
        Ok(variable.is_none_or(|variable| liveness.is_live(variable, self.last, live)))
    }

    fn add(
        &mut self,
        name: String,
        variable: Option<Variable<'a>>,
        location: Location<'py>,
        live: &Live,
    ) -> PyResult<()> {
        for known in self.slots.iter().chain(&self.temporaries) {
            if known.location.is_same_as(&location)? {
                return Ok(());
            }
        }
        let is_live = self.is_live(variable.as_ref(), live)?;
        let slot = Slot {
            name,
            variable,
            saved: location.get()?,
            was_inherited: location.is_inherited()?,
            location,
        };
        if is_live { &mut self.slots } else { &mut self.temporaries }.push(slot);
        Ok(())
    }
}

impl<'py> Stage<'py> {
    pub fn locate(&self, variable: &Variable<'_>) -> PyResult<Location<'py>> {
        Ok(match variable.is_global {
            true => Location::Item(
                self.frame.get().globals(self.py),
                PyString::new(self.py, variable.name).into_any(),
            ),
            false => Location::Cell(self.frame.get().cell(self.py, variable.name)?),
        })
    }

    /// The variables that a region reads and that are bound now, with their values.
    pub fn values_read(&self, roots: &[NodeId]) -> PyResult<Vec<(&str, Object<'py>)>> {
        let mut found = Vec::new();
        for variable in self.program().variables(roots, &[]).iter().filter(|it| it.is_read) {
            found.extend(self.locate(variable)?.get()?.map(|value| (variable.name, value)));
        }
        Ok(found)
    }

    /// One step from `object`; `None` if the key is computed or unbound.
    pub fn step(&self, object: Object<'py>, step: &Step<'_>) -> PyResult<Option<Location<'py>>> {
        Ok(match step {
            Step::Attribute(name) => Some(Location::Attribute(object, PyString::intern(self.py, name))),
            Step::Literal(literal) => Some(Location::Item(object, literal.to_object(self.py)?)),
            Step::Key(variable) => self.locate(variable)?.get()?.map(|key| Location::Item(object, key)),
            Step::Computed => None,
        })
    }

    /// What a store to `path` replaces, if that is known before the region runs. A store into a traced array
    /// replaces the array, so `path` is then cut short.
    fn stored_location(
        &self,
        path: &mut Path<'_>,
        is_fixed: impl Fn(&Variable<'_>) -> bool,
    ) -> PyResult<Option<Location<'py>>> {
        let mut location = self.locate(&path.root)?;
        for (index, step) in path.steps.iter().enumerate() {
            let Some(object) = location.get()? else { return Ok(None) };
            if !matches!(step, Step::Attribute(_)) && self.is_traced(&object)? {
                path.steps.truncate(index);
                return Ok(Some(location));
            }
            location = match self.step(object, step)? {
                _ if matches!(step, Step::Key(variable) if !is_fixed(variable)) => return Ok(None),
                Some(Location::Item(_, key)) if self.is_traced(&key)? => return Ok(None),
                Some(next) => next,
                None => return Ok(None),
            };
        }
        // Other containers may not give back what was stored.
        Ok(match location {
            Location::Item(list, index) if list.is_instance_of::<PyList>() => {
                let (length, index) = (list.len()? as isize, index.extract::<isize>().ok());
                let index = index.filter(|index| (-length..length).contains(index));
                index.map(|index| {
                    Location::Item(list, PyInt::new(self.py, index.rem_euclid(length)).into_any())
                })
            }
            Location::Item(ref container, _) if !container.is_instance_of::<PyDict>() => None,
            location => Some(location),
        })
    }
}

/// Whether the value cannot change or hold anything traced.
pub(super) fn is_constant(value: &Object<'_>) -> bool {
    value.is_none()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyComplex>()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyBytes>()
}
