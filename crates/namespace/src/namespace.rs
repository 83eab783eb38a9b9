//! A labelled stack of layers.

use std::fmt;

use crate::{Cells, Layer, Members, NameError};

/// A named stack of layers. The first layer that has a name gives its value.
///
/// ```
/// use std::collections::HashMap;
/// use livescope_namespace::{Layer, NameError, Namespace};
///
/// let (globals, builtins) = (HashMap::from([("len", 1)]), HashMap::from([("len", 2), ("abs", 3)]));
/// let module = Namespace::module("kernels", globals, builtins);
/// assert_eq!((module.look_up("len"), module.look_up("abs")), (Ok(1), Ok(3)));
/// assert_eq!(module.look_up("max"), Err(NameError::Undefined));
/// assert_eq!(module.to_string(), "Namespace:kernels");
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Namespace<L> {
    /// The label.
    pub name: String,
    /// The layers, in the order of the search.
    pub layers: Vec<L>,
}

impl<L> Namespace<L> {
    /// Any layers, in the order of the search.
    pub fn new(name: impl Into<String>, layers: impl IntoIterator<Item = L>) -> Self {
        Self { name: name.into(), layers: layers.into_iter().collect() }
    }

    /// A module's globals, then the builtins.
    pub fn module(name: impl Into<String>, globals: L, builtins: L) -> Self {
        Self::new(name, [globals, builtins])
    }
}

impl<L> Namespace<Cells<L>> {
    /// The free variables of a function, labelled `module..<function>`.
    pub fn closure(module: &str, function: &str, cells: L) -> Self {
        Self::new(format!("{module}..<{function}>"), [Cells(cells)])
    }
}

impl<L, V> Namespace<Members<L, V>> {
    /// The members of one object, labelled `module..<class::id>`.
    pub fn members(module: &str, class: &str, id: usize, members: Members<L, V>) -> Self {
        Self::new(format!("{module}..<{class}::{id}>"), [members])
    }
}

impl<K: ?Sized, L: Layer<K>> Layer<K> for Namespace<L> {
    type Value = L::Value;
    type Error = L::Error;

    fn has(&self, name: &K) -> Result<bool, L::Error> {
        self.layers.has(name)
    }

    fn look_up(&self, name: &K) -> Result<L::Value, NameError<L::Error>> {
        self.layers.look_up(name)
    }
}

impl<L> fmt::Display for Namespace<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Namespace:{}", self.name)
    }
}
