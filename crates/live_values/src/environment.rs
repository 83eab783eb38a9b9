//! Where the resolver gets values from.

use livescope_activity::{Import, Read, Variable};
use livescope_syntax::{Constant, Symbol};

use crate::{Found, Outcome, Reason};

/// The live side of resolving: it finds things, and knows nothing of scopes or control flow.
///
/// An `Error` aborts resolving. A failure of a single read is a [`Reason`] instead.
pub trait Environment {
    /// A live object.
    type Value: Clone;
    /// An error that aborts resolving.
    type Error;

    /// A variable that the code does not bind.
    fn outer(&mut self, read: &Read, variable: &Variable) -> Result<Outcome<Self::Value>, Self::Error>;

    /// A parameter of an outermost function, as it is on entry.
    fn parameter(&mut self, read: &Read, variable: &Variable) -> Result<Outcome<Self::Value>, Self::Error>;

    /// `base.name`
    fn attribute(
        &mut self,
        read: &Read,
        base: &Self::Value,
        name: Symbol,
    ) -> Result<Found<Self::Value>, Self::Error>;

    /// `base[key]`
    fn item(
        &mut self,
        read: &Read,
        base: &Self::Value,
        key: &Self::Value,
    ) -> Result<Found<Self::Value>, Self::Error>;

    /// The object that a literal key stands for.
    fn literal(&mut self, literal: &Constant) -> Result<Self::Value, Self::Error>;

    /// What an `import` statement binds.
    fn import(&mut self, _import: &Import) -> Result<Found<Self::Value>, Self::Error> {
        Ok(Err(Reason::RunsCode))
    }

    /// A value that overrides the variable, however it is bound.
    fn assumed(&mut self, _read: &Read, _variable: &Variable) -> Option<Self::Value> {
        None
    }

    /// Whether `value` is a class.
    fn is_class(&self, _value: &Self::Value) -> bool {
        false
    }

    /// Whether `value`, as a member of a class, may look different through an instance.
    fn is_descriptor(&self, _value: &Self::Value) -> bool {
        false
    }

    /// What instances of `class` inherit as `name`.
    fn class_attribute(&mut self, _class: &Self::Value, _name: Symbol) -> Option<Self::Value> {
        None
    }

    /// A class that the caller declares for one read that has no value.
    fn declared_class(&mut self, _read: &Read) -> Option<Self::Value> {
        None
    }

    /// Whether a name that may have been reassigned still gives the value that it has on entry.
    fn wants_entry_values(&self) -> bool {
        false
    }
}
