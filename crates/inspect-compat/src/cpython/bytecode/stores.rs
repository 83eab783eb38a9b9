//! Which dotted names some code stores to.

use ahash::AHashMap;

use super::Instruction;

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
    /// Each store, and the first offset in the function that may run after it.
    stored: Vec<(Path, usize)>,
    /// That offset for the instruction being read.
    pub reach: usize,
    /// What each local is bound to, or `None` if it has several bindings.
    aliases: AHashMap<Root, Option<Path>>,
}

impl Stores {
    pub fn add(&mut self, path: Path) {
        self.stored.push((path, self.reach));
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
        let mut by_root: AHashMap<Root, AHashMap<Vec<String>, usize>> = AHashMap::new();
        for (mut path, reach) in self.stored {
            for _ in 0..MAX_ALIAS_STEPS {
                let Some(Some(target)) = self.aliases.get(&path.root) else { break };
                path.root = target.root.clone();
                path.attributes.splice(0..0, target.attributes.iter().cloned());
            }
            let earliest = by_root.entry(path.root).or_default().entry(path.attributes).or_insert(reach);
            *earliest = reach.min(*earliest);
        }
        Stored(by_root)
    }
}

pub(super) struct Stored(AHashMap<Root, AHashMap<Vec<String>, usize>>);

impl Stored {
    /// How many attributes the shortest prefix of `path` has that may be stored before `offset` runs.
    pub fn first_in(&self, path: &Path, offset: usize) -> Option<usize> {
        let stored = self.0.get(&path.root)?;
        (0..=path.attributes.len())
            .find(|&length| stored.get(&path.attributes[..length]).is_some_and(|&reach| reach <= offset))
    }
}

/// For each instruction, an offset below which nothing runs after it.
///
/// Any later jump is taken to be reachable. Handlers need no edges: they follow the code that they guard.
pub(super) fn reaches(instructions: &[Instruction]) -> Vec<usize> {
    let mut lowest = usize::MAX;
    let lowest_target = |instruction: &Instruction| {
        lowest = lowest.min(instruction.jump_target().unwrap_or(usize::MAX)).min(instruction.next);
        lowest
    };
    let mut reaches: Vec<usize> = instructions.iter().rev().map(lowest_target).collect();
    reaches.reverse();
    for index in 0..reaches.len() {
        let target = instructions.partition_point(|instruction| instruction.offset < reaches[index]);
        reaches[index] = reaches[index].min(reaches[target.min(index)]);
    }
    reaches
}
