//! The resolver: it takes reads and an environment, and gives each read's outcome.
//!
//! - A *read* is one step of a name: `a.b.c` is the reads `a`, `a.b` and `a.b.c`. The *base* of `a.b` is `a`.
//! - An *outcome* is a read's value, or the reason why it has none.
//! - A value is *found on the class* when only the class of its base is known.
//!
//! ```python
//! def f(model: Model):
//!     root = math.sqrt  # `math` comes from the environment, and `math.sqrt` from the outcome of `math`
//!     root(2)           # `root` is an alias, so it has the outcome of `math.sqrt`
//!     model.run         # `model` has no value, but `run` is found on its class
//! ```

use livescope_activity::{Key, Origin, Read, ReadId, Reads, Step, Variable};
use livescope_anno::Table;
use livescope_syntax::Symbol;

use crate::{Environment, Found, Kind, Outcome, Reason};

/// The outcome of every read.
pub type Outcomes<V> = Table<ReadId, Outcome<V>>;

/// Finds the value of every read. The environment is asked once for each distinct name.
pub fn resolve<E: Environment>(reads: &Reads, environment: &mut E) -> Result<Outcomes<E::Value>, E::Error> {
    let outcomes = Table::filled(Outcome::new(Kind::Local, Err(Reason::Local)), reads.iter().len());
    let mut resolver = Resolver { reads, environment, outcomes };
    for &id in reads.evaluation_order() {
        let read = &reads[id];
        let mut outcome = match resolver.outcome_of_equal_read(read) {
            Some(outcome) => outcome,
            None => resolver.find(read)?,
        };
        if outcome.value.is_err()
            && let Some(class) = resolver.environment.declared_class(read)
        {
            outcome.class = Some(class);
        }
        resolver.outcomes[id] = outcome;
    }
    Ok(resolver.outcomes)
}

struct Resolver<'a, E: Environment> {
    reads: &'a Reads,
    environment: &'a mut E,
    outcomes: Outcomes<E::Value>,
}

impl<E: Environment> Resolver<'_, E> {
    /// The outcome of an earlier, equal read. There is none where a class is involved, since the caller may
    /// have declared it for only one of the two.
    fn outcome_of_equal_read(&self, read: &Read) -> Option<Outcome<E::Value>> {
        let first = read.same_as?;
        let has_own_value =
            |base: ReadId| self.outcomes[base].value.is_ok() && !self.outcomes[base].via_type();
        let is_sharable = match (read.step.base(), self.reads[first].step.base()) {
            (Some(base), Some(first_base)) => has_own_value(base) && has_own_value(first_base),
            _ => true,
        };
        Some(&self.outcomes[first]).filter(|outcome| is_sharable && outcome.class.is_none()).cloned()
    }

    fn find(&mut self, read: &Read) -> Result<Outcome<E::Value>, E::Error> {
        let is_reassigned = read.reassigned && !self.environment.wants_entry_values();
        match read.step {
            Step::Variable(variable) => {
                let outcome = self.variable(read, &self.reads[variable])?;
                Ok(if is_reassigned { Outcome::new(outcome.kind, Err(Reason::Reassigned)) } else { outcome })
            }
            Step::Attribute { base, name } => self.attribute(read, base, name, is_reassigned),
            Step::Item { base, key } => self.item(read, base, key, is_reassigned),
            _ => unreachable!("the two crates are released together"),
        }
    }

    fn variable(&mut self, read: &Read, variable: &Variable) -> Result<Outcome<E::Value>, E::Error> {
        let local = |value| Outcome::new(Kind::Local, value);
        if let Some(value) = self.environment.assumed(read, variable) {
            return Ok(local(Ok(value)));
        }
        Ok(match variable.origin {
            Origin::Outer | Origin::Global => self.environment.outer(read, variable)?,
            Origin::Parameter => self.environment.parameter(read, variable)?,
            Origin::InnerParameter => Outcome::new(Kind::Parameter, Err(Reason::Argument)),
            Origin::Alias(source) => Outcome { kind: Kind::Local, ..self.outcomes[source].clone() },
            Origin::Instance(callee) => {
                let class = self.outcomes[callee]
                    .value
                    .as_ref()
                    .ok()
                    .filter(|callee| self.environment.is_class(callee));
                Outcome { class: class.cloned(), ..local(Err(Reason::Local)) }
            }
            Origin::Import(index) => local(self.environment.import(&self.reads.imports()[index])?),
            _ => local(Err(Reason::Local)),
        })
    }

    fn attribute(
        &mut self,
        read: &Read,
        base: ReadId,
        name: Symbol,
        is_reassigned: bool,
    ) -> Result<Outcome<E::Value>, E::Error> {
        let base = &self.outcomes[base];
        Ok(match (&base.value, &base.class, base.instance_reason) {
            (&Err(reason), None, _) => Outcome::new(base.kind, Err(reason)),
            _ if is_reassigned => Outcome::new(base.kind, Err(Reason::Reassigned)),
            (&Err(reason), Some(class), _) => {
                found_on_class(base.kind, self.environment.class_attribute(class, name).ok_or(reason), reason)
            }
            (Ok(member), _, Some(reason)) if self.environment.is_descriptor(member) => {
                Outcome::new(base.kind, Err(reason))
            }
            (Ok(member), _, Some(reason)) => {
                found_on_class(base.kind, self.environment.attribute(read, member, name)?, reason)
            }
            (Ok(object), _, None) => Outcome::new(base.kind, self.environment.attribute(read, object, name)?),
        })
    }

    fn item(
        &mut self,
        read: &Read,
        base: ReadId,
        key: Key,
        is_reassigned: bool,
    ) -> Result<Outcome<E::Value>, E::Error> {
        let base = &self.outcomes[base];
        let container = match &base.value {
            &Err(reason) => return Ok(Outcome::new(base.kind, Err(reason))),
            Ok(_) if is_reassigned => return Ok(Outcome::new(base.kind, Err(Reason::Reassigned))),
            Ok(container) => container,
        };
        let key = match key {
            Key::Literal(literal) => Ok(self.environment.literal(self.reads.names().literal(literal))?),
            // A key that was found on a class may not be the one that the instance has.
            Key::Read(key) => {
                self.outcomes[key].instance_reason.map_or_else(|| self.outcomes[key].value.clone(), Err)
            }
            _ => Err(Reason::Local),
        };
        let value = match key {
            Ok(key) => self.environment.item(read, container, &key)?,
            Err(reason) => Err(reason),
        };
        Ok(match base.instance_reason {
            Some(reason) => found_on_class(base.kind, value, reason),
            None => Outcome::new(base.kind, value),
        })
    }
}

/// The outcome of a look-up on a class. `reason` says why the instance is unknown. A failure gets the same reason,
/// since the instance may have an attribute that its class lacks.
fn found_on_class<V>(kind: Kind, value: Found<V>, reason: Reason) -> Outcome<V> {
    Outcome {
        kind,
        instance_reason: value.is_ok().then_some(reason),
        value: value.or(Err(reason)),
        class: None,
    }
}
