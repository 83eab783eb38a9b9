//! The global generators of random numbers of Python, NumPy and PyTorch.
//!
//! Draws are not hooked. A run used a generator if its state differs at the end, and depends on the state at
//! the start unless it seeded the generator while that state was still untouched.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use livescope_runtime::intercept::intercept_calls;
use livescope_runtime::{Lock, intern, module, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::content::digest_of;
use crate::event::{Event, GeneratorUse};
use crate::trace::GeneratorStart;
use crate::{Digest, Kind, Kinds, Run, Trace, log, unobserved};

pub(super) const PYTHON: u8 = 0;
const NUMPY: u8 = 1;
pub(super) const TORCH: u8 = 2;

struct Global {
    module: &'static str,
    get_state: &'static str,
    set_state: &'static str,
}

/// Traces store the index.
const GLOBALS: [Global; 3] = [
    Global { module: "random", get_state: "getstate", set_state: "setstate" },
    Global { module: "numpy.random", get_state: "get_state", set_state: "set_state" },
    Global { module: "torch", get_state: "get_rng_state", set_state: "set_rng_state" },
];

/// A digest of what a generator's `getstate` or the like returns.
pub fn state_digest(state: &Bound<'_, PyAny>) -> PyResult<Digest> {
    fn add(hasher: &mut blake3::Hasher, part: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = part.py();
        if let Ok(parts) = part.cast::<PyTuple>() {
            for part in parts {
                match part.is_exact_instance_of::<pyo3::types::PyInt>().then(|| part.extract::<u64>()) {
                    Some(Ok(number)) => _ = hasher.update(&number.to_le_bytes()),
                    _ => add(hasher, &part)?,
                }
            }
        } else if let Ok(parts) = part.cast::<PyDict>() {
            parts.values().iter().try_for_each(|part| add(hasher, &part))?;
        } else if part.hasattr(intern!(py, "tobytes"))? {
            hasher.update(part.call_method0(intern!(py, "tobytes"))?.cast::<PyBytes>()?.as_bytes());
        } else if part.hasattr(intern!(py, "tolist"))? {
            hasher.update(&part.call_method0(intern!(py, "tolist"))?.extract::<Vec<u8>>()?);
        } else {
            hasher.update(part.repr()?.to_string().as_bytes()).update(&[0]);
        }
        Ok(())
    }
    let mut hasher = blake3::Hasher::new();
    add(&mut hasher, state)?;
    Ok(hasher.finalize().into())
}

/// `None` until its module has been imported.
fn state(py: Python<'_>, generator: u8) -> PyResult<Option<Bound<'_, PyAny>>> {
    let Some(global) = GLOBALS.get(usize::from(generator)) else { return Ok(None) };
    let Some(module) = module::loaded(py, global.module) else { return Ok(None) };
    // NumPy's one parameter is `legacy`, which works only for its default algorithm.
    let arguments = PyTuple::new(py, vec![false; usize::from(generator == NUMPY)])?;
    unless_raised(py, module.call_method1(global.get_state, arguments))
}

fn digest(py: Python<'_>, generator: u8) -> PyResult<Option<Digest>> {
    unobserved(|| state(py, generator)?.as_ref().map(state_digest).transpose())
}

/// Notes the first state of generators that have been imported since the last call.
pub(super) fn install(py: Python<'_>) -> PyResult<()> {
    static LOADED: AtomicU8 = AtomicU8::new(0);
    for generator in [PYTHON, NUMPY, TORCH] {
        if LOADED.load(SeqCst) & 1 << generator == 0
            && let Some(digest) = digest(py, generator)?
        {
            LOADED.fetch_or(1 << generator, SeqCst);
            log::record_always(Event::Generator(generator, GeneratorUse::Loaded(digest)));
            if generator == NUMPY {
                intercept_calls(&py.import("numpy.random.mtrand")?.getattr("seed")?, |py| {
                    seeding(py, NUMPY, None)
                });
            }
        }
    }
    Ok(())
}

/// Called just before a generator is seeded. For Python's, `instance` may also be one that is not global.
pub(super) fn seeding(py: Python<'_>, generator: u8, instance: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
    let is_global = |instance: &Bound<'_, PyAny>| {
        module::loaded(py, "random").and_then(|it| it.getattr("_inst").ok()).is_some_and(|it| it.is(instance))
    };
    if log::is_recording()
        && (generator != PYTHON || instance.is_some_and(is_global))
        && let Some(digest) = digest(py, generator)?
    {
        log::record(Event::Generator(generator, GeneratorUse::Seeding(digest)));
    }
    Ok(())
}

/// A forked child may draw from its copy of NumPy's generator. Python's is seeded afresh in it.
pub(super) fn forked() {
    log::record(Event::Generator(NUMPY, GeneratorUse::Consulted));
}

/// The generators' states when a run started.
pub(super) struct Starts([Option<Digest>; 3]);

impl Starts {
    pub fn now(py: Python<'_>) -> PyResult<Self> {
        Ok(Self([digest(py, PYTHON)?, digest(py, NUMPY)?, digest(py, TORCH)?]))
    }

    pub fn conclude(&self, py: Python<'_>, run: &Run) -> PyResult<Vec<(u8, GeneratorStart)>> {
        let mut used = Vec::new();
        let mut uses = Vec::new();
        run.events(|event, process| {
            if let Event::Generator(generator, how) = event
                && process == std::process::id()
            {
                uses.push((generator, how));
            }
        });
        for (generator, mut start) in (0..).zip(self.0) {
            let Some(end) = digest(py, generator)? else { continue };
            // The state that it would be in if only imports had drawn from it.
            let (mut untouched, mut first_use) = (start, None);
            for &(_, how) in uses.iter().filter(|(it, _)| *it == generator) {
                match how {
                    GeneratorUse::Loaded(state) if start.is_none() => {
                        (start, untouched) = (Some(state), Some(state))
                    }
                    GeneratorUse::Imported { before, after } if untouched == Some(before) => {
                        untouched = Some(after)
                    }
                    GeneratorUse::Loaded(_) | GeneratorUse::Imported { .. } => {}
                    GeneratorUse::Seeding(_) | GeneratorUse::Consulted => {
                        first_use = Some(how);
                        break;
                    }
                }
            }
            let needed = match first_use {
                None if untouched == Some(end) => continue,
                // A run that ends where it started may have saved and restored the state around its seeding.
                Some(GeneratorUse::Seeding(before)) if untouched == Some(before) && end != before => {
                    GeneratorStart::Reseeded
                }
                _ if generator == NUMPY && is_numpy_unseeded(py)? => GeneratorStart::NeverSeeded,
                _ => GeneratorStart::State(start.unwrap_or_default()),
            };
            used.push((generator, needed));
        }
        Ok(used)
    }

    /// Called after an import that started in these states.
    pub fn record_import(&self, py: Python<'_>) -> PyResult<()> {
        for (generator, before) in (0..).zip(self.0) {
            if let Some((before, after)) =
                before.zip(digest(py, generator)?).filter(|(before, after)| before != after)
            {
                log::record(Event::Generator(generator, GeneratorUse::Imported { before, after }));
            }
        }
        Ok(())
    }
}

/// Whether NumPy's global generator is still on the sequence that it got from the operating system.
fn is_numpy_unseeded(py: Python<'_>) -> PyResult<bool> {
    /// Each makes 624 numbers. A generator that is further on than this passes for seeded.
    const MAX_TWISTS: usize = 200_000;
    /// The last state that was found on that sequence, or `Err` once the generator has left it.
    static REACHED: Lock<Result<Vec<u32>, ()>> = Lock::new(Ok(Vec::new()));

    let Some(random) = module::loaded(py, "numpy.random") else { return Ok(true) };
    let key_of = |bits: &Bound<'_, PyAny>| -> PyResult<Vec<u32>> {
        bits.getattr("state")?.get_item("state")?.get_item("key")?.call_method0("tolist")?.extract()
    };
    let check = || {
        let bits = random.getattr("mtrand")?.getattr("_rand")?.getattr("_bit_generator")?;
        // `seed` clears the seed sequence. The operating system's entropy is a number of about 128 bits.
        let sequence = bits.getattr("_seed_seq")?;
        if sequence.is_none() || sequence.getattr("entropy")?.extract::<u64>().is_ok() {
            return Ok(false);
        }
        // `set_state` leaves no mark, so the state is looked for on the sequence.
        let Ok(mut reached) = REACHED.with(py, |reached| reached.clone()) else { return Ok(false) };
        if reached.is_empty() {
            reached = key_of(&random.getattr("MT19937")?.call1((sequence,))?)?;
        }
        let key = key_of(&bits)?;
        for _ in 0..MAX_TWISTS {
            if reached == key {
                break;
            }
            twist(&mut reached);
        }
        let is_on_sequence = reached == key;
        REACHED.with(py, |last| *last = if is_on_sequence { Ok(reached) } else { Err(()) });
        Ok(is_on_sequence)
    };
    Ok(unless_raised(py, check())?.unwrap_or(false))
}

/// Advances the 624 words of a Mersenne Twister (MT19937) by one block.
fn twist(key: &mut [u32]) {
    let Ok(key) = <&mut [u32; 624]>::try_from(key) else { return };
    for index in 0..624 {
        let joined = key[index] & 0x8000_0000 | key[(index + 1) % 624] & 0x7fff_ffff;
        key[index] = key[(index + 397) % 624] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
    }
}

pub(super) fn changes(py: Python<'_>, trace: &Trace, trusted: Kinds) -> PyResult<Vec<String>> {
    let mut changes = Vec::new();
    for &(generator, start) in trace.generators.iter().filter(|_| !trusted.contains(Kind::Random)) {
        let is_same = match start {
            GeneratorStart::Reseeded => true,
            GeneratorStart::NeverSeeded => is_numpy_unseeded(py)?,
            GeneratorStart::State(start) => digest(py, generator)? == Some(start),
        };
        if !is_same && let Some(global) = GLOBALS.get(usize::from(generator)) {
            changes.push(format!("the global generator of {} is in another state", global.module));
        }
    }
    Ok(changes)
}

/// The states of generators that a run depends on. They act like further arguments of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// One bit for each generator.
    pub generators: u8,
    /// Of their states.
    pub digest: Digest,
}

impl Dependence {
    /// What the run needed.
    pub fn of(trace: &Trace) -> Self {
        Self::on(trace.generators.iter().filter_map(|&(generator, start)| match start {
            GeneratorStart::State(digest) => Some((generator, Some(digest))),
            _ => None,
        }))
    }

    /// What a run that used these generators would need now.
    pub fn now(py: Python<'_>, generators: u8) -> PyResult<Self> {
        let used = [PYTHON, NUMPY, TORCH].into_iter().filter(|generator| generators & 1 << generator != 0);
        Ok(Self::on(
            used.map(|generator| Ok((generator, digest(py, generator)?))).collect::<PyResult<Vec<_>>>()?,
        ))
    }

    fn on(states: impl IntoIterator<Item = (u8, Option<Digest>)>) -> Self {
        let states: Vec<_> = states.into_iter().collect();
        Self { generators: states.iter().fold(0, |bits, (it, _)| bits | 1 << it), digest: digest_of(&states) }
    }
}

/// The states in which a run that has just finished left the generators, for [`move_on`].
pub fn final_states<'py>(py: Python<'py>, trace: &Trace) -> PyResult<Vec<(u8, Bound<'py, PyAny>)>> {
    let mut states = Vec::new();
    for &(generator, _) in trace.generators.iter().filter(|(_, start)| *start != GeneratorStart::NeverSeeded)
    {
        states.extend(state(py, generator)?.map(|state| (generator, state)));
    }
    Ok(states)
}

/// Leaves the generators as the traced run did, and tells the open runs how it used them.
pub fn move_on(
    py: Python<'_>,
    trace: &Trace,
    states: &[(u8, Bound<'_, PyAny>)],
    trusted: Kinds,
) -> PyResult<()> {
    for &(generator, start) in &trace.generators {
        let Some(global) = GLOBALS.get(usize::from(generator)) else { continue };
        if start == GeneratorStart::Reseeded {
            py.import(global.module)?;
            if let Some(digest) = digest(py, generator)? {
                log::record(Event::Generator(generator, GeneratorUse::Seeding(digest)));
            }
        } else {
            log::record(Event::Generator(generator, GeneratorUse::Consulted));
        }
        // A trusted generator may be in any state now, and setting it would repeat earlier draws.
        let is_other_state =
            |needed| Ok::<_, PyErr>(trusted.contains(Kind::Random) && digest(py, generator)? != Some(needed));
        if let GeneratorStart::State(needed) = start
            && is_other_state(needed)?
        {
            continue;
        }
        if let Some((_, state)) = states.iter().find(|(it, _)| *it == generator) {
            let module = py.import(global.module)?;
            if generator == NUMPY {
                unobserved(|| module.call_method1("seed", (0,)))?; // so that it counts as seeded
            }
            module.call_method1(global.set_state, (state,))?;
        }
    }
    Ok(())
}
