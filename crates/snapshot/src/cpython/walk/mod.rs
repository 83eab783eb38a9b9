//! The walk over everything that a function reaches.
//!
//! ```python
//! cfg = SimpleNamespace(n=1, debug=False)
//! TABLE = [1, 2]
//! def helper(i): return TABLE[i]
//! def kernel(): return helper(cfg.n)
//! ```
//!
//! - The *target* is what the caller gave: `kernel`.
//! - A *definition* is a function, class or module that is entered: `kernel` and `helper`. A library's
//!   are not entered. They count by name and version.
//! - A *dependency* is a name that a definition reads, with its value: `helper` and `cfg.n` for `kernel`.
//! - A value counts *whole* when all that it holds is in the key. `TABLE` does, since `i` is unknown.
//!   `cfg` does not, so `cfg.debug` may change.
//! - A *stand-in* is a value that counts in place of an object: what a hasher or `__reduce__` gives.
//!
//! [`Walk`] only decides what to visit: [`names`] for what code reads, [`values`] for what objects hold.
//! Four parts do the rest, and know nothing of each other:
//!
//! | part | its job |
//! | --- | --- |
//! | [`Tasks`] | visits each object once, without recursion |
//! | [`KeyWriter`] | builds the graph from which the fingerprint comes |
//! | [`Recorder`] | reads objects, and keeps what it saw as the guard |
//! | [`Notes`] | keeps names and remarks for the manifest |
//!
//! Two things are known only once all code has been seen, and add edges to finished nodes: [`left_out`]
//! and [`sharing`].

mod key;
mod known;
mod left_out;
mod names;
mod parts;
mod patches;
mod report;
mod sharing;
mod target;
mod tasks;
mod values;
mod variables;

use std::rc::Rc;

use ahash::AHashMap;
use livescope_dispatch::cpython::Role;
use livescope_runtime::enter;
use pyo3::prelude::*;
use pyo3::types::PyFunction;

use super::Options;
use super::guard::{Address, Guard, Recorder};
use super::hashers::Hashers;
use super::library::Libraries;
use crate::Fingerprint;
use crate::graph::NodeId;
use crate::tag::Tag;
use key::KeyWriter;
use left_out::StrayNames;
use parts::PartName;
use patches::Patches;
use report::Notes;
use sharing::{Distrusted, Sharing};
use tasks::{Coverage, Task, Tasks, Visit};
use values::AttributeOrder;
use values::layout::Layout;

type Object<'py> = Bound<'py, PyAny>;

/// A walk is done again if it imports, which can change what it has already seen, or if it has trusted a key
/// that some code rebinds.
const MOST_WALKS: usize = 6;

/// What a walk is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Fingerprint,
    Guard,
    Both,
}

pub(crate) struct Walk<'a, 'py> {
    py: Python<'py>,
    options: &'a Options,
    role: Option<Role>,
    tasks: Tasks<'py>,
    /// That of the target's task.
    coverage: Coverage,
    /// The task that is running.
    visit: Visit,
    key: KeyWriter,
    guard: Recorder<'py>,
    notes: Notes<'py>,
    sharing: Sharing<'py>,
    stray_names: StrayNames,
    patches: Patches,
    attribute_order: AttributeOrder,
    libraries: Libraries<'a, 'py>,
    hashers: Hashers<'a, 'py>,
    layouts: AHashMap<Address, Rc<Layout<'py>>>,
    /// The target and what it wraps, which are entered even in a library.
    entered: AHashMap<Address, Object<'py>>,
    /// Attributes that `ignore` or a row names, of objects that count whole.
    ignored_attributes: AHashMap<Address, Vec<Object<'py>>>,
    has_imported: bool,
}

impl<'a, 'py> Walk<'a, 'py> {
    /// `role` is what the guard is for, if not for a snapshot.
    pub fn of(
        target: &Object<'py>,
        options: &'a Options,
        purpose: Purpose,
        role: Option<Role>,
    ) -> PyResult<Self> {
        enter()?;
        let mut walk =
            Self::once(target, options, purpose, role, Distrusted::default(), AttributeOrder::default())?;
        for count in 2..=MOST_WALKS {
            if !walk.has_imported
                && !walk.sharing.has_misplaced_trust
                && !walk.attribute_order.was_wrongly_changed()
            {
                break;
            }
            let mut distrusted = std::mem::take(&mut walk.sharing.distrusted);
            distrusted.is_everything = count == MOST_WALKS;
            let attribute_order = walk.attribute_order.carried_over();
            drop(walk);
            walk = Self::once(target, options, purpose, role, distrusted, attribute_order)?;
        }
        Ok(walk)
    }

    fn once(
        target: &Object<'py>,
        options: &'a Options,
        purpose: Purpose,
        role: Option<Role>,
        distrusted: Distrusted<'py>,
        attribute_order: AttributeOrder,
    ) -> PyResult<Self> {
        let py = target.py();
        let coverage = if purpose == Purpose::Guard { Coverage::GuardOnly } else { Coverage::KeyAndGuard };
        // A function owns its cached results, so the collector can free any cycle through their guard.
        let is_weak = role == Some(Role::CachedTarget) && !target.is_instance_of::<PyFunction>();
        let mut walk = Self {
            py,
            options,
            role,
            tasks: Tasks::default(),
            visit: Visit { node: 0, coverage, stand_in_depth: 0 },
            key: KeyWriter::default(),
            guard: Recorder::new(purpose != Purpose::Fingerprint, is_weak),
            notes: Notes::default(),
            coverage,
            sharing: Sharing::new(distrusted),
            stray_names: StrayNames::default(),
            patches: Patches::default(),
            attribute_order,
            libraries: Libraries::new(py, &options.follow)?,
            hashers: Hashers::new(&options.hashers),
            layouts: AHashMap::new(),
            entered: AHashMap::new(),
            ignored_attributes: AHashMap::new(),
            has_imported: false,
        };
        walk.tasks.add(Task::Target(target.clone()), coverage, 0);
        if purpose == Purpose::Both {
            walk.notes.parts.list(0, target);
        }
        while !walk.tasks.is_done() {
            walk.run_tasks()?;
            walk.count_left_out()?;
            walk.count_stray_patches()?;
        }
        walk.link_shared_holders()?;
        walk.link_shared_memory();
        walk.key.finish(walk.tasks.len());
        Ok(walk)
    }

    /// The key alone. The objects are let go first, which lowers the peak of memory.
    pub fn into_fingerprint(mut self) -> PyResult<Fingerprint> {
        self.tasks = Tasks::default();
        self.fingerprint()
    }

    pub fn fingerprint(&self) -> PyResult<Fingerprint> {
        self.key.graph().fingerprint(&self.python(), || self.py.check_signals())
    }

    pub fn has_opaque(&self) -> bool {
        !self.notes.opaque.is_empty()
    }

    /// The guard, which holds `targets` weakly.
    pub fn into_guard(self, targets: &[Object<'py>]) -> Guard {
        drop((self.key, self.notes));
        self.guard.finish(targets)
    }

    fn python(&self) -> String {
        let version = self.py.version_info();
        format!("{}.{}", version.major, version.minor)
    }

    fn run_tasks(&mut self) -> PyResult<()> {
        while let Some((visit, task)) = self.tasks.next() {
            self.py.check_signals()?;
            self.visit = visit;
            self.notes.parts.begin_task(visit.node);
            if visit.coverage == Coverage::KeyAndGuard {
                self.key.open(visit.node);
            }
            self.run(&task)?;
            self.key.close();
        }
        Ok(())
    }

    /// Goes back to a finished node, to give it more edges until `key.close()`.
    fn extend(&mut self, node: NodeId) {
        self.visit = Visit { node, coverage: self.coverage, stand_in_depth: 0 };
        if self.coverage == Coverage::KeyAndGuard {
            self.key.reopen(node);
        }
    }

    fn run(&mut self, task: &Task<'py>) -> PyResult<()> {
        match task {
            Task::Target(target) => self.target(target),
            Task::Value(value) => self.value(value),
            Task::StandIn(value) => self.value_without_hasher(value),
            Task::State(object) => self.state(object),
            Task::Schema(schema) => self.schema(schema),
            Task::Members(members) => self.members(members),
            Task::Code(function, first) => self.code(function, first.as_ref(), false),
            Task::Describer(function, first) => self.code(function, Some(first), true),
            Task::Note(words) => {
                self.key.field(Tag::Note, words.as_bytes());
                Ok(())
            }
        }
    }

    fn identifier(&self, name: &str) -> Object<'py> {
        super::classes::identifier(self.py, name).into_any()
    }
}
