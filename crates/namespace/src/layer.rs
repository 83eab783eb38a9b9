//! One source of names, and a stack of them.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, Hash};

/// Why a name has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError<E> {
    /// No layer has the name.
    #[error("the name is not defined")]
    Undefined,
    /// The name exists but holds nothing, as an empty closure cell does. It hides the layers below.
    #[error("the name has no value yet")]
    Unbound,
    /// A layer could not be read.
    #[error(transparent)]
    Failed(#[from] E),
}

/// A source of values for names of type `K`. A slice of layers is also a layer, in which the first match wins.
pub trait Layer<K: ?Sized> {
    /// What a name stands for.
    type Value;
    /// How reading can fail.
    type Error;

    /// Whether the name exists here, with or without a value.
    fn has(&self, name: &K) -> Result<bool, Self::Error>;

    /// The value of the name as of now.
    fn look_up(&self, name: &K) -> Result<Self::Value, NameError<Self::Error>>;
}

impl<K: ?Sized, L: Layer<K>> Layer<K> for [L] {
    type Value = L::Value;
    type Error = L::Error;

    fn has(&self, name: &K) -> Result<bool, L::Error> {
        self.iter().map(|layer| layer.has(name)).find(|has| !matches!(has, Ok(false))).unwrap_or(Ok(false))
    }

    fn look_up(&self, name: &K) -> Result<L::Value, NameError<L::Error>> {
        let mut answers = self.iter().map(|layer| layer.look_up(name));
        answers
            .find(|answer| !matches!(answer, Err(NameError::Undefined)))
            .unwrap_or(Err(NameError::Undefined))
    }
}

impl<K: Eq + Hash + ?Sized, N: Borrow<K> + Eq + Hash, V: Clone, S: BuildHasher> Layer<K>
    for HashMap<N, V, S>
{
    type Value = V;
    type Error = Infallible;

    fn has(&self, name: &K) -> Result<bool, Infallible> {
        Ok(self.contains_key(name))
    }

    fn look_up(&self, name: &K) -> Result<V, NameError<Infallible>> {
        self.get(name).cloned().ok_or(NameError::Undefined)
    }
}

/// The variables of a closure: a layer whose values are cells, which may be empty.
#[derive(Clone, Debug)]
pub struct Cells<L>(pub L);

impl<K: ?Sized, V, L: Layer<K, Value = Option<V>>> Layer<K> for Cells<L> {
    type Value = V;
    type Error = L::Error;

    fn has(&self, name: &K) -> Result<bool, L::Error> {
        self.0.has(name)
    }

    fn look_up(&self, name: &K) -> Result<V, NameError<L::Error>> {
        self.0.look_up(name)?.ok_or(NameError::Unbound)
    }
}

/// An object's attributes, and two special names: `self` and `namespace`.
#[derive(Clone, Debug)]
pub struct Members<L, V> {
    /// The value of `self`.
    pub object: V,
    /// The value of `namespace`.
    pub namespace: V,
    /// Every other name.
    pub attributes: L,
}

impl<K: PartialEq<str> + ?Sized, V: Clone, L: Layer<K, Value = V>> Layer<K> for Members<L, V> {
    type Value = V;
    type Error = L::Error;

    fn has(&self, name: &K) -> Result<bool, L::Error> {
        Ok(name == "self" || name == "namespace" || self.attributes.has(name)?)
    }

    fn look_up(&self, name: &K) -> Result<V, NameError<L::Error>> {
        if name == "self" {
            Ok(self.object.clone())
        } else if name == "namespace" {
            Ok(self.namespace.clone())
        } else {
            self.attributes.look_up(name)
        }
    }
}
