//! Guards for in-memory caches.

use livescope_digest::Fingerprint;
use livescope_guard::Guard;
use livescope_manifest::Manifest;
use livescope_runtime::method_parts;
use pyo3::prelude::*;

use super::walk::{Request, Walk};
use super::{Options, blind};

/// Why a guard is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The first argument of a cached transform. Its guard should not keep it, or its receiver, alive.
    CachedTarget,
    /// Any value among the other arguments.
    CachedArgument,
    /// The function that a dispatcher compiles.
    DispatcherTarget,
    /// Any value among its static arguments.
    DispatcherArgument,
    /// The transform or the compiler itself. What is opaque in it is watched by identity, and blinds nothing.
    Compiler,
}

/// What [`watch`] gives.
pub struct Watched {
    /// It is also stale once the target, or a method's receiver, has died.
    pub guard: Guard,
    /// What will explain why the guard went stale. The two roles of `cached` have none.
    pub manifest: Option<Manifest>,
    /// The key of an argument, which tells apart two that are equal. `None` for a target, or if the guard is blind.
    pub fingerprint: Option<Fingerprint>,
    /// Whether it reaches an `lru_cache`. The guard learns of a new result at its next check, and takes it for
    /// unchanged, so it should be checked right after any run that may fill one.
    pub has_memoizer: bool,
}

/// Makes a guard for all that `target` uses. A blind one gives its warning, or is refused under `strict`.
pub fn watch(target: &Bound<'_, PyAny>, options: &Options, role: Role) -> PyResult<Watched> {
    let is_explained = !matches!(role, Role::CachedTarget | Role::CachedArgument);
    let request =
        Request { role: Some(role), has_manifest: is_explained || options.strict, ..Request::SNAPSHOT };
    let mut walk = Walk::of(target, options, request)?;
    if walk.is_blind() && !request.has_manifest {
        walk = Walk::of(target, options, Request { has_manifest: true, ..request })?;
    }
    let manifest = if request.has_manifest || walk.is_blind() { Some(walk.manifest()?.0) } else { None };
    if let Some(manifest) = manifest.as_ref().filter(|_| role != Role::Compiler) {
        blind::announce(target, manifest, options)?;
    }
    let fingerprint = match &manifest {
        _ if walk.is_blind() || matches!(role, Role::CachedTarget | Role::DispatcherTarget) => None,
        Some(manifest) => Some(manifest.fingerprint),
        None => Some(walk.fingerprint()?),
    };
    let targets =
        method_parts(target)?.map_or_else(|| vec![target.clone()], |parts| <[_; 2]>::from(parts).into());
    let (manifest, has_memoizer) = (manifest.filter(|_| is_explained), walk.has_memoizer());
    Ok(Watched { guard: walk.into_guard(&targets), manifest, fingerprint, has_memoizer })
}
