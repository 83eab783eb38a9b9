//! What a cached transform and a dispatcher have in common: what happens on a miss.

use std::sync::Arc;

use livescope_manifest::Manifest;
use livescope_runtime::Turn;
use livescope_snapshot::cpython::{Options, Role};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::compiler::{Compiler, Settings};
use super::entry::{Entry, Guards};
use super::equality::is_plain;
use super::key::{Identity, Key, KeyParts};
use super::shared_guard::{GuardPool, SharedGuard, changes};
use super::store::ResultStore;
use super::table::Table;

pub(super) struct Cache {
    pub compiler: Compiler,
    pub table: Arc<Table>,
    /// Owns the entries that no function does.
    pub store: Py<ResultStore>,
    options: Options,
    pool: GuardPool,
}

/// A call that was not a quick hit, with guards that have just been made or checked.
pub(super) struct Request<'a, 'py> {
    pub key: Key,
    pub parts: &'a KeyParts<'py>,
    pub guards: Guards,
    /// How the compiler has changed, if this call was the one to find that it has.
    pub compiler_changes: Option<Vec<String>>,
    settings: Bound<'py, Settings>,
}

pub(super) enum Lookup<'py> {
    Hit(Object<'py>),
    /// Another thread was making the result, and the guards may have gone stale while this one waited.
    Retry,
    /// Other threads wait until `turn` is dropped.
    Miss {
        turn: Option<Turn<'py>>,
        /// How the arguments have changed, if there was a stale result for them.
        argument_changes: Option<Vec<String>>,
    },
}

impl Cache {
    pub fn new(compiler: &Object<'_>, maxsize: Option<usize>, options: Options) -> PyResult<Self> {
        Ok(Self {
            compiler: Compiler::new(compiler),
            table: Arc::new(Table::new(maxsize)),
            store: Py::new(compiler.py(), ResultStore::default())?,
            options,
            pool: GuardPool::default(),
        })
    }

    pub fn guard<'py>(&self, object: &Object<'py>, role: Role) -> PyResult<Bound<'py, SharedGuard>> {
        self.pool.current(object, &self.options, role)
    }

    /// `arguments` are the indices of the key parts that count whole, and the role of their guards.
    ///
    /// Making a guard may import, so this comes before any thread is made to wait for this one.
    pub fn request<'a, 'py>(
        &self,
        (target, target_guard): (Identity, Bound<'py, SharedGuard>),
        parts: &'a KeyParts<'py>,
        (arguments, role): (impl IntoIterator<Item = usize>, Role),
    ) -> PyResult<Request<'a, 'py>> {
        let (py, key) = (target_guard.py(), parts.key(target)?);
        let guarded = arguments.into_iter().filter(|&index| !is_plain(&parts.values[index]));
        let arguments = guarded.map(|index| Ok((index, self.guard(&parts.values[index], role)?.unbind())));
        let arguments = arguments.collect::<PyResult<_>>()?;
        let (settings, replaced) = self.compiler.current_settings(py, &self.options)?;
        let compiler_changes = replaced.map(|old| {
            self.table.discard_unless_made_with(py, settings.get().id);
            changes(&old.get().manifest, &settings.get().manifest)
        });
        let guards = Guards { target: target_guard.unbind(), arguments, settings: settings.get().id };
        Ok(Request { key, parts, guards, compiler_changes, settings })
    }

    /// Looks for the result, waiting for any thread that is making it, and drops stale results for the same call.
    pub fn look_up<'py>(&self, request: &Request<'_, 'py>) -> PyResult<Lookup<'py>> {
        let py = request.settings.py();
        if request.is_blind() {
            return Ok(Lookup::Miss { turn: None, argument_changes: None });
        }
        let turn = self.table.take_turn(py, request.key)?;
        if matches!(turn, Turn::Waited) {
            return Ok(Lookup::Retry);
        }
        let mut argument_changes = None;
        for entry in self.table.equal_entries(py, request.key, request.parts)? {
            let stale = entry.guards.stale_among(py, &request.guards)?;
            if stale.is_empty() && entry.guards.settings == request.guards.settings {
                if entry.guards.have_same_fingerprints(&request.guards) {
                    return Ok(Lookup::Hit(self.table.hit(py, &entry)));
                }
                continue;
            }
            let pairs = entry.guards.arguments.iter().zip(&request.guards.arguments);
            let lines =
                pairs.flat_map(|((_, old), (_, new))| changes(&old.get().manifest, &new.get().manifest));
            argument_changes = Some(lines.collect());
            entry.discard(py);
            // The other entries with a stale guard would keep its memory.
            stale.into_iter().for_each(|guard| self.table.discard_guarded_by(py, guard));
        }
        Ok(Lookup::Miss { turn: Some(turn), argument_changes })
    }

    /// Counts a miss, and runs the compiler by way of `compile`.
    pub fn run<'py>(
        &self,
        request: &Request<'_, 'py>,
        compile: impl FnOnce(&Object<'py>) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let py = request.settings.py();
        self.table.count_miss();
        let result = request.settings.get().run(py, || compile(self.compiler.callable.bind(py)))?;
        // The guards must see what the run left in an `lru_cache` before other code can change it.
        for shared in request.guards.all().filter(|shared| shared.get().has_memoizer) {
            shared.get().guard.holds(py)?;
        }
        Ok(result)
    }

    /// Keeps the result until one of `owners` dies. The request must not be blind.
    pub fn keep<'py>(
        &self,
        request: Request<'_, 'py>,
        result: &Object<'py>,
        store: &ResultStore,
        owners: &[&Object<'py>],
    ) -> PyResult<()> {
        let py = result.py();
        // A compiler that calls itself has left a result for the same call.
        for entry in self.table.equal_entries(py, request.key, request.parts)? {
            if entry.guards.have_same_fingerprints(&request.guards) {
                entry.discard(py);
            }
        }
        let mut entry = Entry::new((request.key, request.parts), result, request.guards, &self.table, store);
        owners.iter().try_for_each(|owner| entry.discard_with(owner))?;
        self.table.insert(py, entry);
        Ok(())
    }

    pub fn clear(&self, py: Python<'_>) {
        self.table.clear(py);
        self.compiler.forget_settings(py);
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.store)?;
        self.compiler.traverse(visit)?;
        self.options.traverse(visit)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        Python::try_attach(|py| self.table.clear(py));
    }
}

impl Request<'_, '_> {
    /// Whether the target or an argument uses something that cannot be seen, so that no result may be kept.
    pub fn is_blind(&self) -> bool {
        self.guards.all().any(|shared| shared.get().guard.is_blind())
    }

    /// The names of those things, as far as manifests were kept.
    pub fn opaque_names(&self) -> Vec<String> {
        let manifests = self.guards.all().filter_map(|shared| shared.get().manifest.as_ref());
        manifests.flat_map(Manifest::opaque).map(|dependency| dependency.name.to_string()).collect()
    }
}
