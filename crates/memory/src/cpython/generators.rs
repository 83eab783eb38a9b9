//! The generators of random numbers that a key holds, as globals or in arguments. A hit moves them on.

use livescope_observe::cpython::generators::{final_states, move_on, state_digest};
use livescope_observe::{Digest, Kinds, Trace};
use livescope_runtime::object::derives_from;
use livescope_runtime::unless_raised;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::keys::Held;
use super::{Object, loaded_class, pickling};

#[derive(Clone, Copy)]
enum Access {
    Methods {
        get: &'static str,
        set: &'static str,
    },
    Attribute(&'static str),
    /// The state is in this attribute's value.
    Inside(&'static str),
    ReadOnly(&'static str),
}

const CLASSES: [(&str, &str, Access); 6] = [
    ("random", "Random", Access::Methods { get: "getstate", set: "setstate" }),
    ("numpy.random", "RandomState", Access::Methods { get: "__getstate__", set: "set_state" }),
    ("numpy.random", "Generator", Access::Inside("bit_generator")),
    ("numpy.random", "BitGenerator", Access::Attribute("state")),
    ("numpy.random", "SeedSequence", Access::ReadOnly("n_children_spawned")),
    ("torch", "Generator", Access::Methods { get: "get_state", set: "set_state" }),
];

/// The classes of generators that are loaded.
pub(super) struct Classes<'py>(Vec<(Bound<'py, PyType>, Access)>);

impl<'py> Classes<'py> {
    pub fn loaded(py: Python<'py>) -> Self {
        Self(
            CLASSES
                .iter()
                .filter_map(|&(module, class, access)| Some((loaded_class(py, module, class)?, access)))
                .collect(),
        )
    }

    pub fn include(&self, object: &Object<'py>) -> bool {
        self.access(object).is_some()
    }

    fn access(&self, object: &Object<'py>) -> Option<Access> {
        self.0.iter().find(|(class, _)| derives_from(object, class)).map(|(_, access)| *access)
    }
}

struct Generator {
    object: Py<PyAny>,
    access: Access,
    start: Digest,
}

impl Generator {
    fn state<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let object = self.object.bind(py);
        match self.access {
            Access::Methods { get, .. } => object.call_method0(get),
            Access::Attribute(name) | Access::ReadOnly(name) => object.getattr(name),
            Access::Inside(name) => object.getattr(name)?.getattr("state"),
        }
    }

    fn set_state(&self, state: &Object<'_>) -> PyResult<()> {
        let object = self.object.bind(state.py());
        match self.access {
            Access::Methods { set, .. } => object.call_method1(set, (state,)).map(drop),
            Access::Attribute(name) | Access::ReadOnly(name) => object.setattr(name, state),
            Access::Inside(name) => object.getattr(name)?.setattr("state", state),
        }
    }

    /// Its state, if that is no longer the one at the start.
    fn moved<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let state = self.state(py)?;
        Ok((state_digest(&state)? != self.start).then_some(state))
    }
}

/// A generator is found again by its state at the start, and its position among those in that state.
type Moved<'py> = (Digest, usize, Object<'py>);

pub(super) struct Generators(Vec<Generator>);

impl Generators {
    pub fn among<'py>(py: Python<'py>, objects: &[Object<'py>]) -> PyResult<Self> {
        let classes = Classes::loaded(py);
        // The trace covers the global ones.
        let global = |module, name| livescope_runtime::module::loaded(py, module)?.getattr(name).ok();
        let globals = [
            global("random", "_inst"),
            global("numpy.random.mtrand", "_rand"),
            global("torch", "default_generator"),
        ];
        let mut found: Vec<_> = objects
            .iter()
            .filter(|it| classes.include(it) && !globals.iter().flatten().any(|global| global.is(it)))
            .cloned()
            .collect();
        // `Generator.spawn` counts its children in the seed sequence.
        let sequences = found
            .iter()
            .filter_map(|it| it.getattr("bit_generator").and_then(|bits| bits.getattr("seed_seq")).ok());
        found.extend(sequences.collect::<Vec<_>>());
        let mut generators = Vec::new();
        for object in found {
            let Some(access) = classes.access(&object) else { continue };
            let generator = Generator { object: object.unbind(), access, start: Digest::default() };
            // `SystemRandom` has no state.
            if let Some(state) = unless_raised(py, generator.state(py))? {
                generators.push(Generator { start: state_digest(&state)?, ..generator });
            }
        }
        Ok(Self(generators))
    }

    pub fn contains(&self, object: &Object<'_>) -> bool {
        let owner = object.getattr("__self__").unwrap_or_else(|_| object.clone());
        self.0.iter().any(|generator| generator.object.is(&owner))
    }

    pub fn have_moved(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.iter().try_fold(false, |so_far, generator| Ok(so_far || generator.moved(py)?.is_some()))
    }

    /// A pickle for [`FinalStates`], or why a hit could not leave the generators as they are now.
    pub fn final_states(&self, py: Python<'_>, trace: &Trace) -> PyResult<Result<Vec<u8>, String>> {
        let mut moved: Vec<Moved<'_>> = Vec::new();
        for (index, generator) in self.0.iter().enumerate() {
            let Some(state) = generator.moved(py)? else { continue };
            if matches!(generator.access, Access::ReadOnly(_)) {
                return Ok(Err(
                    "it spawns children of a NumPy seed sequence, which a hit could not count".into()
                ));
            }
            moved.push((
                generator.start,
                self.0[..index].iter().filter(|it| it.start == generator.start).count(),
                state,
            ));
        }
        let globals = final_states(py, trace)?;
        if moved.is_empty() && globals.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let pickle = py.import("pickle")?.call_method1("dumps", ((globals, moved), pickling::PROTOCOL))?;
        Ok(Ok(pickle.cast::<PyBytes>()?.as_bytes().into()))
    }
}

/// The states that a hit leaves the generators in.
#[derive(Default)]
pub(super) struct FinalStates<'py> {
    globals: Vec<(u8, Object<'py>)>,
    held: Vec<(Generator, Object<'py>)>,
}

impl<'py> FinalStates<'py> {
    /// `None` if one of the generators is not in the snapshot.
    pub fn load(
        py: Python<'py>,
        pickle: &[u8],
        snapshot: impl FnOnce() -> PyResult<Py<Held>>,
    ) -> PyResult<Option<Self>> {
        if pickle.is_empty() {
            return Ok(Some(Self::default()));
        }
        let (globals, moved): (_, Vec<Moved<'py>>) =
            py.import("pickle")?.call_method1("loads", (pickle,))?.extract()?;
        let mut held = Vec::new();
        if !moved.is_empty() {
            let generators = Generators::among(py, &snapshot()?.get().objects(py))?.0;
            for (start, position, state) in moved {
                let Some(found) = generators.iter().filter(|it| it.start == start).nth(position) else {
                    return Ok(None);
                };
                held.push((Generator { object: found.object.clone_ref(py), ..*found }, state));
            }
        }
        Ok(Some(Self { globals, held }))
    }

    pub fn restore(&self, py: Python<'_>, trace: &Trace, trusted: Kinds) -> PyResult<()> {
        self.held.iter().try_for_each(|(generator, state)| generator.set_state(state))?;
        move_on(py, trace, &self.globals, trusted)
    }
}
