//! The keys under which the passes store their results.

use livescope_runtime::Once;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyString};

/// Declares [`Key`], with the enum of `livescope.anno` that has each and its name there.
macro_rules! keys {
    ($($key:ident = $family:literal $name:literal,)*) => {
        /// A key that livescope reads or sets.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Key { $($key),* }

        const KEYS: &[(Key, &str, &str)] = &[$((Key::$key, $family, $name)),*];
    };
}

// A key with no family is a plain string.
keys! {
    QualName = "Basic" "QN",
    IsLocal = "NodeAnno" "IS_LOCAL",
    IsParameter = "NodeAnno" "IS_PARAM",
    IsModified = "NodeAnno" "IS_MODIFIED_SINCE_ENTRY",
    Scope = "Static" "SCOPE",
    ArgsScope = "NodeAnno" "ARGS_SCOPE",
    CondScope = "NodeAnno" "COND_SCOPE",
    IterateScope = "NodeAnno" "ITERATE_SCOPE",
    BodyScope = "NodeAnno" "BODY_SCOPE",
    OrelseScope = "NodeAnno" "ORELSE_SCOPE",
    ArgsAndBodyScope = "NodeAnno" "ARGS_AND_BODY_SCOPE",
    LiveIn = "Static" "LIVE_VARS_IN",
    LiveOut = "Static" "LIVE_VARS_OUT",
    DefinedIn = "Static" "DEFINED_VARS_IN",
    SurelyBoundIn = "Static" "SURELY_BOUND_IN",
    SurelyBoundOut = "Static" "SURELY_BOUND_OUT",
    Block = "Static" "BLOCK",
    Definitions = "Static" "DEFINITIONS",
    IsSurelyBound = "Static" "IS_SURELY_BOUND",
    LiveValue = "" "live_val",
    ValueName = "" "fqn",
    Class = "" "type",
    ClassName = "" "type_fqn",
    Reference = "" "reference",
    ExtraLoopTest = "Basic" "EXTRA_LOOP_TEST",
}

/// A set of keys.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct KeySet(u32);

impl KeySet {
    pub const fn of(keys: &[Key]) -> Self {
        match keys {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    pub fn contains(self, key: Key) -> bool {
        self.0 >> key as u32 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub fn with_if(self, key: Key, is_wanted: bool) -> Self {
        Self(self.0 | u32::from(is_wanted) << key as u32)
    }

    pub fn iter(self) -> impl Iterator<Item = Key> {
        let rests = std::iter::successors(Some(self.0), |&rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| KEYS[rest.trailing_zeros() as usize].0)
    }
}

/// The Python object of each [`Key`].
pub struct Keys {
    objects: Vec<Py<PyAny>>,
    /// The `frozenset` of each [`KeySet`] that has been asked for. There are only a few dozen.
    sets: Py<PyDict>,
}

impl Keys {
    #[inline]
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static LOADED: Once<Keys> = Once::new();
        LOADED.get_or_try_init(py, || {
            let module = py.import("livescope.anno")?;
            let objects = KEYS.iter().map(|&(_, family, name)| match family {
                "" => Ok(PyString::intern(py, name).into_any().unbind()),
                _ => module.getattr(family)?.getattr(name).map(Bound::unbind),
            });
            Ok(Self { objects: objects.collect::<PyResult<_>>()?, sets: PyDict::new(py).unbind() })
        })
    }

    #[inline]
    pub fn object<'py>(&self, py: Python<'py>, key: Key) -> &Bound<'py, PyAny> {
        self.objects[key as usize].bind(py)
    }

    /// The key that `object` is, if it is one of ours.
    #[inline]
    pub fn find(&self, object: &Bound<'_, PyAny>) -> Option<Key> {
        let index = self.objects.iter().position(|known| known.is(object)).or_else(|| {
            let text = object.cast::<PyString>().ok()?.to_str().ok()?;
            KEYS.iter().position(|&(_, family, name)| family.is_empty() && name == text)
        });
        index.map(|index| KEYS[index].0)
    }

    pub fn frozenset<'py>(&self, py: Python<'py>, keys: KeySet) -> PyResult<Bound<'py, PyFrozenSet>> {
        if let Some(known) = self.sets.bind(py).get_item(keys.0)? {
            return Ok(known.cast_into()?);
        }
        let made = PyFrozenSet::new(py, keys.iter().map(|key| self.object(py, key)))?;
        self.sets.bind(py).set_item(keys.0, &made)?;
        Ok(made)
    }
}
