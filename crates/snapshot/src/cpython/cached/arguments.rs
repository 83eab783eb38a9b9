//! The arguments of one call, as a key.

use std::hash::{Hash, Hasher};

use livescope_runtime::{enter, method_parts};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyDict, PyFloat, PyFrozenSet, PyTuple};
use smallvec::{SmallVec, smallvec};

use crate::cpython::guard::Address;

/// Equal for calls that may share a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    pub function: Address,
    pub receiver: Address,
    options: u64,
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(
            self.function.number() as u64 ^ (self.receiver.number() as u64).rotate_left(29) ^ self.options,
        );
    }
}

impl Key {
    pub fn within(self, table: usize) -> [u64; 4] {
        [table as u64, self.function.number() as u64, self.receiver.number() as u64, self.options]
    }
}

pub(super) struct Call<'a, 'py> {
    pub args: &'a [Bound<'py, PyAny>],
    pub keywords: Option<Bound<'py, PyDict>>,
    /// The first argument, which is `function` itself unless it is a bound method.
    pub target: &'a Bound<'py, PyAny>,
    pub function: Bound<'py, PyAny>,
    pub receiver: Option<Bound<'py, PyAny>>,
    pub key: Key,
}

impl<'a, 'py> Call<'a, 'py> {
    #[inline]
    pub fn new(args: &'a [Bound<'py, PyAny>], keywords: Option<Bound<'py, PyDict>>) -> PyResult<Self> {
        let Some((target, options)) = args.split_first() else {
            return Err(PyTypeError::new_err(
                "a cached transform takes the function as its first positional argument",
            ));
        };
        let (function, receiver) = match method_parts(target)? {
            Some((function, receiver)) => (function, Some(receiver)),
            None => (target.clone(), None),
        };
        let hash =
            if options.is_empty() && keywords.is_none() { 0 } else { hash_of(options, keywords.as_ref())? };
        let key = Key {
            function: Address::of(&function),
            receiver: Address::of_optional(receiver.as_ref()),
            options: hash,
        };
        Ok(Self { args, keywords, target, function, receiver, key })
    }
}

/// Zero for no options. The order of keywords does not count.
fn hash_of(options: &[Bound<'_, PyAny>], keywords: Option<&Bound<'_, PyDict>>) -> PyResult<u64> {
    enter()?;
    let mixer = ahash::RandomState::with_seeds(1, 2, 3, 4);
    let mut hash = 0;
    for option in options {
        hash = mixer.hash_one((hash, option.hash()?));
    }
    for (name, option) in keywords.into_iter().flatten() {
        hash ^= mixer.hash_one((name.hash()?, option.hash()?));
    }
    Ok(hash)
}

/// The options of an earlier call.
pub(super) struct Arguments {
    pub positional: Box<[Py<PyAny>]>,
    pub keywords: Box<[(Py<PyAny>, Py<PyAny>)]>,
}

impl Arguments {
    pub fn of(call: &Call<'_, '_>) -> Self {
        Self {
            positional: call.args[1..].iter().map(|option| option.clone().unbind()).collect(),
            keywords: call
                .keywords
                .iter()
                .flatten()
                .map(|(name, option)| (name.unbind(), option.unbind()))
                .collect(),
        }
    }

    #[inline]
    pub fn are_those_of(&self, call: &Call<'_, '_>) -> PyResult<bool> {
        let py = call.target.py();
        if self.positional.len() != call.args.len() - 1
            || self.keywords.len() != call.keywords.as_ref().map_or(0, |it| it.len())
        {
            return Ok(false);
        }
        for (old, new) in self.positional.iter().zip(&call.args[1..]) {
            if !old.is(new) && !is_same_option(old.bind(py), new)? {
                return Ok(false);
            }
        }
        for (name, old) in &self.keywords {
            match call.keywords.as_ref().map(|keywords| keywords.get_item(name)).transpose()?.flatten() {
                Some(new) if is_same_option(old.bind(py), &new)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// Equal, and of one class, also inside tuples and frozen sets. `0.0` is not `-0.0`.
fn is_same_option<'py>(old: &Bound<'py, PyAny>, new: &Bound<'py, PyAny>) -> PyResult<bool> {
    let mut pairs: SmallVec<[_; 4]> = smallvec![(old.clone(), new.clone())];
    while let Some((old, new)) = pairs.pop() {
        let is_same = if old.is(&new) || old.get_type_ptr() != new.get_type_ptr() {
            old.is(&new)
        } else if let (Ok(old_float), Ok(new_float)) = (old.cast::<PyFloat>(), new.cast::<PyFloat>()) {
            old_float.value().to_bits() == new_float.value().to_bits() && old.eq(&new)?
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyComplex>(), new.cast_exact::<PyComplex>()) {
            let bits = |number: &Bound<'py, PyComplex>| [number.real(), number.imag()].map(f64::to_bits);
            bits(old) == bits(new)
        } else if let (Ok(old_items), Ok(new_items)) = (old.cast::<PyTuple>(), new.cast::<PyTuple>()) {
            pairs.extend(old_items.iter().zip(new_items));
            old_items.len() == new_items.len() && (old.is_exact_instance_of::<PyTuple>() || old.eq(&new)?)
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyFrozenSet>(), new.cast_exact::<PyFrozenSet>())
        {
            let twins = PyDict::new(old.py());
            old.iter().try_for_each(|member| twins.set_item(&member, &member))?;
            let before = pairs.len();
            for member in new {
                pairs.extend(twins.get_item(&member)?.map(|twin| (twin, member)));
            }
            old.len() == new.len() && pairs.len() - before == new.len()
        } else {
            old.eq(&new)?
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}
