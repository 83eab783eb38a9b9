//! Which objects a guard keeps alive.
//!
//! An address only identifies an object while that lives. So an ordinary guard *owns* every object that it names, but
//! for its target. A weak guard must not own what may lead back to the target:
//!
//! ```python
//! node.parent = Node()
//! node.parent.children = [node]
//! transform(node.run)  # must not keep `node` alive
//! ```
//!
//! `node.parent` is *weakly held*, and the guard is stale once it has died. A list takes no weak reference, so
//! `children` is *borrowed*: only its address is kept, and each pass finds it in `node.parent` before looking inside.
//! Another list may have come to that address, but it passes only if it has the same class and items.

use ahash::AHashMap;
use livescope_runtime::object::is_collectable;
use livescope_runtime::{Address, class, descriptor, dict, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple, PyWeakrefReference};

use super::check::Test;
use super::probe::{Probe, View};
use super::recorder::Recorder;

type Object<'py> = Bound<'py, PyAny>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Retention {
    Owned,
    WeaklyHeld,
    Borrowed,
}

/// What a guard owns; what it holds weakly; and how many of those are targets.
type Division = (Vec<Py<PyAny>>, Vec<(Address, Py<PyWeakrefReference>)>, usize);

#[derive(Default)]
struct Decisions {
    by_address: AHashMap<Address, Retention>,
    weakly_held: Vec<(Address, Py<PyWeakrefReference>)>,
}

impl Decisions {
    /// False if the object takes no weak reference.
    fn hold_weakly(&mut self, object: &Object<'_>) -> bool {
        let reference =
            class::has_weak_references(&object.get_type()).then(|| PyWeakrefReference::new(object));
        let Some(Ok(reference)) = reference else { return false };
        self.by_address.insert(Address::of(object), Retention::WeaklyHeld);
        self.weakly_held.push((Address::of(object), reference.unbind()));
        true
    }

    /// For an object that no check has found so far: nothing else may be keeping it alive.
    fn own_if_new(&mut self, address: Address) -> Retention {
        *self.by_address.entry(address).or_insert(Retention::Owned)
    }
}

impl<'py> Recorder<'py> {
    pub(super) fn divide_objects(&mut self, targets: &[Object<'py>]) -> Division {
        let mut decisions = Decisions::default();
        for target in targets {
            if !decisions.hold_weakly(target) {
                decisions.own_if_new(self.keep(target));
            }
        }
        let target_count = decisions.weakly_held.len();
        if self.is_weak {
            self.decide_by_first_mention(&mut decisions);
        }
        decisions.by_address.retain(|_, retention| *retention != Retention::Owned);
        let mut owned = std::mem::take(&mut self.objects);
        if !decisions.by_address.is_empty() {
            owned.retain(|object| !decisions.by_address.contains_key(&Address::of(object)));
        }
        owned.shrink_to_fit();
        (owned.into_iter().map(Bound::unbind).collect(), decisions.weakly_held, target_count)
    }

    /// Goes through the checks in the order of a pass. Borrowing an object adds checks, which are gone through too.
    fn decide_by_first_mention(&mut self, decisions: &mut Decisions) {
        // An object that the collector does not look into leads nowhere.
        let (mut collectable, mut listed) = (AHashMap::new(), 0);
        let mut index = 0;
        while let Some((subject, test)) = self.checks.list.get(index).map(|check| (check.subject, check.test))
        {
            let new_objects = self.objects[listed..].iter().filter(|object| is_collectable(object));
            collectable.extend(new_objects.map(|object| (Address::of(object), object.clone())));
            listed = self.objects.len();

            let is_in_owned = decisions.own_if_new(subject) == Retention::Owned;
            let is_in_function = collectable.get(&subject).is_some_and(Bound::is_instance_of::<PyFunction>);
            self.checks.keys(test).into_iter().for_each(|key| _ = decisions.own_if_new(key));
            // A function's fields are only compared. Those that matter are found by checks of their own.
            let found = self.checks.expected(test).filter(|_| !matches!(test, Test::Function(_)));
            for object in found.filter_map(|address| collectable.get(&address)).collect::<Vec<_>>() {
                if decisions.by_address.contains_key(&Address::of(object)) || decisions.hold_weakly(object) {
                    continue;
                }
                let is_harmless =
                    (is_in_function || object.is_exact_instance_of::<PyTuple>()) && has_only_leaves(object);
                if is_in_owned || is_harmless || !self.check_for_borrowing(object) {
                    decisions.own_if_new(Address::of(object));
                } else {
                    decisions.by_address.insert(Address::of(object), Retention::Borrowed);
                    self.checks.list[index].finds_borrowed = true;
                }
            }
            index += 1;
        }
    }

    /// Adds checks after which any object that passes for this one is as good as it. False if there are none such.
    fn check_for_borrowing(&mut self, object: &Object<'py>) -> bool {
        let class = object.get_type();
        if class::native_base(&class).is(object.py().get_type::<PyTuple>()) {
            self.all(object, View::Tuple);
        } else if descriptor::is_slot(object) || descriptor::is_native_getter(object) {
            // A class makes all of its descriptors at once, so none can come to another's address.
            let Some(owner) = class::member(&class, intern!(object.py(), "__objclass__")) else {
                return false;
            };
            self.one(object, Probe::Field(&owner));
        } else if !is_read_through_recorder(&class) {
            return false;
        }
        let class = self.keep(&class);
        self.add(object, Test::One(Probe::Class, class));
        true
    }
}

/// Whether all that a walk learns from an instance becomes a check.
fn is_read_through_recorder(class: &Bound<'_, pyo3::types::PyType>) -> bool {
    class::is_immutable(class)
        && matches!(
            (&*class::module_name(class), &*class::qualname(class)),
            ("builtins", "list" | "dict" | "cell" | "property" | "classmethod" | "staticmethod")
                | ("collections", "defaultdict")
                | ("types", "SimpleNamespace")
        )
}

/// Whether it is a tuple or a dictionary of things that refer to nothing, such as numbers, strings and built-in classes.
pub(super) fn has_only_leaves(container: &Object<'_>) -> bool {
    if let Ok(tuple) = container.cast_exact::<PyTuple>() {
        return !tuple.as_slice().iter().any(is_collectable);
    }
    container.cast_exact::<PyDict>().is_ok_and(|entries| {
        !dict::entries(entries).any(|(key, value)| is_collectable(&key) || is_collectable(&value))
    })
}
