//! The driver: it runs tasks until none is left, and starts again if an earlier step turns out to be wrong.

use livescope_digest::{Fingerprint, Tag};
use livescope_guard::Guard;
use livescope_manifest::Manifest;
use livescope_qual_names::QualName;
use livescope_runtime::{Address, class, enter};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyList, PyTuple};

use super::deferred::{self, Distrusted};
use super::reader::Reader;
use super::sink::{Sink, Task};
use super::{Object, Options, Role, blind, names, target, values};

/// A walk starts again if it imports, which can change what it has already seen, or if it has picked an item by a
/// key that some code rebinds. The last one trusts no key.
const MAX_WALKS: usize = 6;

/// What a walk has to produce besides the key.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub has_guard: bool,
    pub has_manifest: bool,
    /// What the guard is for, if not for a snapshot.
    pub role: Option<Role>,
}

impl Request {
    pub const FINGERPRINT: Self = Self { has_guard: false, has_manifest: false, role: None };
    pub const MANIFEST: Self = Self { has_manifest: true, ..Self::FINGERPRINT };
    pub const SNAPSHOT: Self = Self { has_guard: true, ..Self::MANIFEST };
}

/// A digest of the data in a value.
pub(super) struct Checksum<'py> {
    pub digest: Fingerprint,
    /// These are not entered. The digest has their addresses, and means nothing once one of them has died.
    pub definitions: Vec<Object<'py>>,
    /// Whether something in the value is opaque.
    pub is_partial: bool,
}

/// A finished walk over everything that a target reaches.
pub(super) struct Walk<'a, 'py> {
    reader: Reader<'a, 'py>,
    sink: Sink<'a, 'py>,
}

impl<'a, 'py> Walk<'a, 'py> {
    pub fn of(target: &Object<'py>, options: &'a Options, request: Request) -> PyResult<Self> {
        enter()?;
        let (mut distrusted, mut count) = (Distrusted::default(), 1);
        loop {
            let mut walk = Self::new(Task::Target(target.clone()), options, request)?;
            walk.sink.deferred.accesses.distrusted = distrusted;
            walk.run_to_end()?;
            let accesses = &mut walk.sink.deferred.accesses;
            if count == MAX_WALKS || !walk.reader.has_imported && !accesses.has_trusted_wrongly {
                walk.sink.finish(options.complete || request.role == Some(Role::Compiler));
                return Ok(walk);
            }
            count += 1;
            distrusted = std::mem::take(&mut accesses.distrusted);
            distrusted.is_everything = count == MAX_WALKS;
        }
    }

    pub fn checksum(value: &Object<'py>, options: &'a Options) -> PyResult<Checksum<'py>> {
        enter()?;
        let (mut walk, mut definitions) =
            (Self::new(Task::Value(value.clone()), options, Request::FINGERPRINT)?, Vec::new());
        while let Some(task) = walk.sink.next_task()? {
            match task.definition() {
                Some(definition) => {
                    walk.sink.number(Address::of(definition).number());
                    definitions.push(definition.clone());
                }
                None => walk.run(&task)?,
            }
        }
        let is_partial = walk.is_blind();
        walk.sink.finish(true);
        Ok(Checksum { digest: walk.fingerprint()?, definitions, is_partial })
    }

    /// A guard of all that `value` holds. What is opaque in it is watched by identity.
    pub fn guard_of_data(value: &Object<'py>) -> PyResult<Guard> {
        let options = Options { complete: true, ..Options::for_data() };
        Ok(Walk::of(value, &options, Request { has_guard: true, ..Request::FINGERPRINT })?.into_guard(&[]))
    }

    fn new(root: Task<'py>, options: &'a Options, request: Request) -> PyResult<Self> {
        let target = root.object().expect("a walk starts from an object");
        // A function owns its cached results, so the collector can free any cycle through their guard.
        let is_weak = request.role == Some(Role::CachedTarget) && !target.is_instance_of::<PyFunction>();
        Ok(Self {
            reader: Reader::new(target.py(), options, request, is_weak)?,
            sink: Sink::new(root, options, request),
        })
    }

    fn run_to_end(&mut self) -> PyResult<()> {
        loop {
            while let Some(task) = self.sink.next_task()? {
                self.run(&task)?;
            }
            deferred::add_dependencies(&mut self.reader, &mut self.sink)?;
            if self.sink.tasks.is_done() {
                return deferred::link_shared_objects(&mut self.reader, &mut self.sink);
            }
        }
    }

    fn run(&mut self, task: &Task<'py>) -> PyResult<()> {
        let Self { reader, sink } = self;
        reader.follow(sink);
        match task {
            Task::Target(target) => target::target(reader, sink, target),
            Task::Value(value) | Task::Copy(value) => values::value(reader, sink, value),
            Task::StandIn(value) => values::value_without_hasher(reader, sink, value),
            Task::State(object) => values::state(reader, sink, object),
            Task::Machinery(value) => sink.put(value),
            Task::Globals(globals) => values::globals(reader, sink, globals),
            Task::Nested(part, expand) => values::nested(reader, sink, part, *expand),
            Task::Members(members) => values::set_members(sink, members),
            Task::Code(function, first) => names::code(reader, sink, function, first.as_ref(), false),
            Task::Describer(function, first) => names::code(reader, sink, function, Some(first), true),
            Task::Note(words) => {
                sink.field(Tag::Note, words.as_bytes());
                Ok(())
            }
        }
    }

    pub fn is_blind(&self) -> bool {
        self.sink.is_blind()
    }

    pub fn fingerprint(&self) -> PyResult<Fingerprint> {
        if self.is_blind() { blind::unique_fingerprint() } else { self.sink.fingerprint() }
    }

    /// The key alone. The objects are let go first, which lowers the peak of memory.
    pub fn into_fingerprint(mut self) -> PyResult<Fingerprint> {
        self.sink.tasks.clear();
        self.fingerprint()
    }

    /// The manifest, and the live value of each of its dependencies that has one.
    pub fn manifest(&self) -> PyResult<(Manifest, Vec<Option<Py<PyAny>>>)> {
        self.sink.manifest(self.fingerprint()?)
    }

    /// The guard, which holds `targets` weakly.
    pub fn into_guard(self, targets: &[Object<'py>]) -> Guard {
        let (is_blind, mut recorder) = (self.is_blind(), self.reader.into_recorder());
        drop(self.sink);
        recorder.is_on = true;
        if is_blind {
            recorder.never_current();
        }
        recorder.finish(targets)
    }

    /// See [`Snapshot::objects`](super::Snapshot::objects).
    pub fn objects(&self) -> Vec<Py<PyAny>> {
        // What an extractor or a pickle gives is often a copy, which a snapshot should not keep alive.
        let may_be_copy = |object: &Object<'py>| {
            object.is_exact_instance_of::<PyTuple>()
                || object.is_exact_instance_of::<PyList>()
                || object.is_exact_instance_of::<PyDict>()
                || class::exports_buffer(&object.get_type())
        };
        let (tasks, mut met) = (&self.sink.tasks, ahash::AHashSet::new());
        let objects = tasks.keyed().filter_map(|(node, task)| {
            task.object().filter(|object| tasks.is_guarded(node) || !may_be_copy(object))
        });
        objects
            .filter(|object| met.insert(Address::of(object)))
            .map(|object| object.clone().unbind())
            .collect()
    }

    pub fn has_memoizer(&self) -> bool {
        self.reader.has_memoizer
    }

    pub fn searches_strings(&self) -> bool {
        self.sink.deferred.text_calls.has_computed_text(self.sink.deferred.libraries.has_sql)
    }

    pub fn unmatched_ignores(&self) -> Vec<QualName> {
        self.reader.ignore.unmatched()
    }
}
