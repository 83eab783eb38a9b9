//! The jumps that staged code has taken, as flags that may be traced.

use std::sync::Arc;

use livescope_anno::NodeId;
use pyo3::prelude::*;

use super::backend::boolean;
use super::state::Held;
use super::{Backend, Object};
use crate::liveness::Live;
use crate::outline::Jump;

/// A truth value that may be traced.
#[derive(Clone, Default)]
pub(super) enum Flag {
    #[default]
    True,
    False,
    Traced(Arc<Py<PyAny>>),
}

impl Flag {
    pub fn of(backend: &Bound<'_, Backend>, value: &Object<'_>) -> PyResult<Self> {
        Ok(match Backend::traces(backend, value)? {
            true => Self::Traced(Arc::new(value.clone().unbind())),
            false if value.is_truthy()? => Self::True,
            false => Self::False,
        })
    }

    pub fn to_object<'py>(&self, py: Python<'py>) -> Object<'py> {
        match self {
            Self::Traced(value) => value.bind(py).clone(),
            plain => boolean(py, matches!(plain, Self::True)),
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Traced(one), Self::Traced(other)) => one.is(&**other),
            (Self::True, Self::True) | (Self::False, Self::False) => true,
            _ => false,
        }
    }
}

/// The default is that no jump is pending.
#[derive(Clone, Default)]
pub(super) struct Jumps {
    /// For each kind of jump, whether neither it nor one that leaves more code has been taken. So the flag of
    /// `Break` says that the loop goes on, and that of `Continue` that the block does.
    flags: [Flag; 3],
    /// For each kind, what is live at its target.
    live: [Live; 3],
    /// The value of a pending `return`.
    pub value: Option<Arc<Py<PyAny>>>,
    /// The statement whose traced condition decides the jump.
    pub origin: Option<NodeId>,
}

impl Jumps {
    pub fn taken(jump: Jump, live: Live, value: Option<Object<'_>>) -> Self {
        let mut jumps = Self { value: value.map(|value| Arc::new(value.unbind())), ..Self::default() };
        jumps.set(jump, Flag::False);
        jumps.live[jump as usize] = live;
        jumps
    }

    pub fn flag(&self, jump: Jump) -> &Flag {
        &self.flags[jump as usize]
    }

    /// Sets the flag of `jump`, and of the kinds that leave less code.
    pub fn set(&mut self, jump: Jump, flag: Flag) {
        self.flags[jump as usize..].fill(flag);
    }

    pub fn is_pending(&self) -> bool {
        !matches!(self.flag(Jump::Continue), Flag::True)
    }

    /// Whether a jump of exactly this kind may have been taken.
    pub fn has(&self, jump: Jump) -> bool {
        let wider = (jump as usize).checked_sub(1).map_or(&Flag::True, |index| &self.flags[index]);
        !self.flag(jump).is(wider)
    }

    /// Forgets jumps of this kind and of those that leave less code, since they have reached their target.
    pub fn arrive(&mut self, jump: Jump) {
        let wider = (jump as usize).checked_sub(1).map_or(Flag::True, |index| self.flags[index].clone());
        self.set(jump, wider);
        self.live[jump as usize..].fill(Live::default());
    }

    /// The same jumps, on a path where `flag` is false.
    pub fn assuming_false(&self, flag: &Flag) -> Self {
        let mut jumps = self.clone();
        jumps.flags.iter_mut().filter(|own| own.is(flag)).for_each(|own| *own = Flag::False);
        jumps
    }

    /// What is live here, if `after` is live where no jump has been taken.
    pub fn live(&self, after: &Live) -> Live {
        let own =
            if matches!(self.flag(Jump::Continue), Flag::False) { Live::default() } else { after.clone() };
        Jump::ALL
            .into_iter()
            .filter(|&jump| self.has(jump))
            .fold(own, |all, jump| all.with(&self.live[jump as usize]))
    }

    pub fn held_value<'py>(&self, py: Python<'py>) -> Held<'py> {
        self.value.as_ref().map_or(Held::Dead, |value| Held::Value(value.bind(py).clone()))
    }

    pub fn add_targets_of(&mut self, other: &Self) {
        for (own, other) in self.live.iter_mut().zip(&other.live) {
            *own = std::mem::take(own).with(other);
        }
    }
}

pub(super) fn slot_name(jump: Jump) -> String {
    match jump {
        Jump::Return => "<no return>",
        Jump::Break => "<no break>",
        Jump::Continue => "<no continue>",
    }
    .into()
}
