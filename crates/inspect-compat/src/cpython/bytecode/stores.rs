//! Which dotted names some code stores to.

use ahash::{AHashMap, AHashSet};

/// `a = cfg; b = a.x; b.y = 1` takes two steps. The bound ends `a = a.next`.
const MAX_ALIAS_STEPS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Root {
    Global(String),
    Closure(String),
    Parameter(String),
    /// With a number for the code object that binds it.
    Local(usize, String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Path {
    pub root: Root,
    pub attributes: Vec<String>,
}

impl From<Root> for Path {
    fn from(root: Root) -> Self {
        Self { root, attributes: Vec::new() }
    }
}

#[derive(Default)]
pub(super) struct Stores {
    stored: AHashSet<Path>,
    /// What each local is bound to, or `None` if it has several bindings.
    aliases: AHashMap<Root, Option<Path>>,
}

impl Stores {
    pub fn add(&mut self, path: Path) {
        self.stored.insert(path);
    }

    /// Records `variable = value`.
    pub fn bind(&mut self, variable: Root, value: Option<Path>) {
        if matches!(variable, Root::Local(..)) {
            self.aliases.entry(variable).and_modify(|only| *only = None).or_insert(value);
        } else {
            self.add(variable.into());
        }
    }

    /// The stores, with those through an alias under the name that it stands for.
    pub fn finish(self) -> Stored {
        let mut by_root: AHashMap<Root, AHashSet<Vec<String>>> = AHashMap::new();
        for mut path in self.stored {
            for _ in 0..MAX_ALIAS_STEPS {
                let Some(Some(target)) = self.aliases.get(&path.root) else { break };
                path.root = target.root.clone();
                path.attributes.splice(0..0, target.attributes.iter().cloned());
            }
            by_root.entry(path.root).or_default().insert(path.attributes);
        }
        Stored(by_root)
    }
}

pub(super) struct Stored(AHashMap<Root, AHashSet<Vec<String>>>);

impl Stored {
    /// How many attributes the shortest stored prefix of `path` has.
    pub fn first_in(&self, path: &Path) -> Option<usize> {
        let stored = self.0.get(&path.root)?;
        (0..=path.attributes.len()).find(|&length| stored.contains(&path.attributes[..length]))
    }
}
