//! Interned identifiers.

use std::fmt;
use std::ops::Index;
use std::sync::{Arc, LazyLock};

use ahash::RandomState;
use hashbrown::HashTable;
use livescope_anno::{Id, define_id};

define_id! {
    /// An identifier, interned in [`Symbols`].
    pub struct Symbol;
}

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// The distinct identifiers of a tree. Index it with a [`Symbol`] to get the text.
///
/// A clone shares them until it adds one, so a tree and its analyses keep a single copy.
#[derive(Clone, Default)]
pub struct Symbols(Arc<Interned>);

#[derive(Clone, Default)]
struct Interned {
    text: String,
    ends: Vec<u32>,
    table: HashTable<Symbol>,
}

impl Symbols {
    /// None yet, with room for `count` of them.
    pub fn with_capacity(count: usize) -> Self {
        let (text, ends) = (String::with_capacity(count * 8), Vec::with_capacity(count));
        Self(Arc::new(Interned { text, ends, table: HashTable::with_capacity(count) }))
    }

    /// The symbol for `name`, which is added if it is new.
    pub fn intern(&mut self, name: &str) -> Symbol {
        let hash = HASHER.hash_one(name);
        if let Some(&known) = self.0.table.find(hash, |&symbol| &self[symbol] == name) {
            return known;
        }
        let Interned { text, ends, table } = Arc::make_mut(&mut self.0);
        let symbol = Symbol::from_index(ends.len());
        text.push_str(name);
        ends.push(text.len() as u32);
        table.insert_unique(hash, symbol, |&other| HASHER.hash_one(piece(text, ends, other)));
        symbol
    }

    /// The symbol for `name`, if there is one.
    pub fn find(&self, name: &str) -> Option<Symbol> {
        self.0.table.find(HASHER.hash_one(name), |&symbol| &self[symbol] == name).copied()
    }

    /// Every identifier, in the order of their symbols.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.0.ends.len()).map(|index| &self[Symbol::from_index(index)])
    }
}

#[inline]
fn piece<'a>(text: &'a str, ends: &[u32], symbol: Symbol) -> &'a str {
    let start = symbol.index().checked_sub(1).map_or(0, |previous| ends[previous]);
    &text[start as usize..ends[symbol.index()] as usize]
}

impl Index<Symbol> for Symbols {
    type Output = str;

    #[inline]
    fn index(&self, symbol: Symbol) -> &str {
        piece(&self.0.text, &self.0.ends, symbol)
    }
}

impl fmt::Debug for Symbols {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}
