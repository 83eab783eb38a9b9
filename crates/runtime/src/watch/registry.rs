//! Who has subscribed to what. It is plain data, and never touches an object.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Address, Lock};

pub(super) static REGISTRY: Lock<Registry> = Lock::new(Registry::new());

/// After this many stores to keys that nobody reads, a dictionary counts as changed. A loop that only stores is then
/// back at full speed, and one that also checks a guard compares that dictionary again only so often.
const MAX_IGNORED_STORES: u32 = 4096;

pub(super) type SubscriberId = u32;

pub(super) struct Registry {
    subjects: HashMap<Address, Subscriptions, BuildHasherDefault<WordHasher>>,
    subscribers: Vec<Tokens>,
    free_ids: Vec<SubscriberId>,
    attempts: u64,
}

/// Everyone who is to be told about one subject. They share one set of keys, so a store costs the same however
/// many they are.
#[derive(Default)]
struct Subscriptions {
    tokens: Vec<(SubscriberId, u32)>,
    /// How many of the tokens are about the whole subject, so that every change counts.
    whole_count: u32,
    ignored_stores: u32,
    /// For the hash of each key, how many tokens read it.
    key_counts: HashMap<isize, u32, BuildHasherDefault<WordHasher>>,
}

#[derive(Default)]
struct Tokens {
    all: Vec<Token>,
    /// Every unconfirmed token, and some that have been confirmed since.
    listed: Vec<u32>,
    unconfirmed_count: u32,
    is_quiet: Arc<AtomicBool>,
}

#[derive(Clone)]
struct Token {
    /// The subject that it is subscribed to, if any.
    subject: Address,
    /// Its index in that subject's list of tokens.
    position: u32,
    /// The hashes of the keys that it reads. `None` if it is about the whole subject.
    hashes: Option<Box<[isize]>>,
    /// The number of that subscription, which tells a slow thread that the subject has changed since it compared.
    attempt: u64,
    is_confirmed: bool,
    is_listed: bool,
}

impl Token {
    const UNSUBSCRIBED: Self = Self {
        subject: Address::NONE,
        position: 0,
        hashes: None,
        attempt: 0,
        is_confirmed: false,
        is_listed: true,
    };
}

impl Registry {
    const fn new() -> Self {
        let subjects = HashMap::with_hasher(BuildHasherDefault::new());
        Self { subjects, subscribers: Vec::new(), free_ids: Vec::new(), attempts: 0 }
    }

    pub fn add(&mut self, count: u32, is_quiet: Arc<AtomicBool>) -> SubscriberId {
        let id = self.free_ids.pop().unwrap_or_else(|| {
            self.subscribers.push(Tokens::default());
            self.subscribers.len() as SubscriberId - 1
        });
        self.subscribers[id as usize] = Tokens {
            all: vec![Token::UNSUBSCRIBED; count as usize],
            listed: (0..count).collect(),
            unconfirmed_count: count,
            is_quiet,
        };
        id
    }

    /// A subject that is left without subscribers stays watched until its next change.
    pub fn remove(&mut self, id: SubscriberId) {
        while let Some(token) = self.subscribers[id as usize].all.pop() {
            self.unsubscribe(token);
        }
        self.subscribers[id as usize] = Tokens::default();
        self.free_ids.push(id);
        if self.subjects.len() < self.subjects.capacity() / 8 {
            self.subjects.shrink_to_fit();
        }
    }

    fn unsubscribe(&mut self, token: Token) {
        let Some(subscriptions) = self.subjects.get_mut(&token.subject) else { return };
        subscriptions.tokens.swap_remove(token.position as usize);
        if let Some(&(id, moved)) = subscriptions.tokens.get(token.position as usize) {
            self.subscribers[id as usize].all[moved as usize].position = token.position;
        }
        subscriptions.whole_count -= u32::from(token.hashes.is_none());
        for hash in token.hashes.into_iter().flatten() {
            if let Entry::Occupied(mut count) = subscriptions.key_counts.entry(hash) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        if subscriptions.tokens.is_empty() {
            self.subjects.remove(&token.subject);
        }
    }

    pub fn unconfirmed(&mut self, id: SubscriberId) -> Vec<u32> {
        let Tokens { all, listed, .. } = &mut self.subscribers[id as usize];
        listed.retain(|&token| {
            let token = &mut all[token as usize];
            token.is_listed = !token.is_confirmed;
            token.is_listed
        });
        listed.clone()
    }

    /// Returns the number to give to [`confirm`](Self::confirm). `hashes` are those of the keys that count.
    pub fn subscribe(
        &mut self,
        id: SubscriberId,
        token: u32,
        subject: Address,
        hashes: Option<Box<[isize]>>,
    ) -> u64 {
        let state = &mut self.subscribers[id as usize].all[token as usize];
        if state.subject != subject {
            self.attempts += 1;
            let subscriptions = self.subjects.entry(subject).or_default();
            subscriptions.whole_count += u32::from(hashes.is_none());
            for &hash in hashes.iter().flatten() {
                *subscriptions.key_counts.entry(hash).or_default() += 1;
            }
            let position = subscriptions.tokens.len() as u32;
            (state.subject, state.position, state.hashes, state.attempt) =
                (subject, position, hashes, self.attempts);
            subscriptions.tokens.push((id, token));
        }
        state.attempt
    }

    pub fn confirm(&mut self, id: SubscriberId, token: u32, attempt: u64) {
        let tokens = &mut self.subscribers[id as usize];
        let state = &mut tokens.all[token as usize];
        if state.attempt == attempt && !state.is_confirmed {
            state.is_confirmed = true;
            tokens.unconfirmed_count -= 1;
            tokens.is_quiet.store(tokens.unconfirmed_count == 0, Ordering::Release);
        }
    }

    /// Notes a change, to the key with this hash if that is known. Returns whether the subject must stay watched.
    #[inline]
    pub fn report(&mut self, subject: Address, hash: Option<isize>) -> bool {
        let Some(subscriptions) = self.subjects.get_mut(&subject) else { return false };
        if let Some(hash) = hash
            && subscriptions.whole_count == 0
            && subscriptions.ignored_stores < MAX_IGNORED_STORES
            && !subscriptions.key_counts.contains_key(&hash)
        {
            subscriptions.ignored_stores += 1;
            return true;
        }
        self.unconfirm(subject);
        false
    }

    #[cold]
    fn unconfirm(&mut self, subject: Address) {
        for (id, token) in
            self.subjects.remove(&subject).into_iter().flat_map(|subscriptions| subscriptions.tokens)
        {
            let tokens = &mut self.subscribers[id as usize];
            let state = &mut tokens.all[token as usize];
            tokens.unconfirmed_count += u32::from(state.is_confirmed);
            tokens.listed.extend((!state.is_listed).then_some(token));
            *state = Token::UNSUBSCRIBED;
            tokens.is_quiet.store(false, Ordering::SeqCst);
        }
    }
}

/// For keys that are one machine word. It needs no seed, so the registry can be a constant.
#[derive(Default)]
struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        let product = u128::from(self.0 ^ word as u64) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dict() -> Address {
        std::ptr::dangling_mut::<pyo3::ffi::PyObject>().into()
    }

    /// A subscriber with one confirmed token for each list of hashes.
    fn subscriber(registry: &mut Registry, reads: &[Option<&[isize]>]) -> (SubscriberId, Arc<AtomicBool>) {
        let is_quiet = Arc::<AtomicBool>::default();
        let id = registry.add(reads.len() as u32, is_quiet.clone());
        for (token, hashes) in (0..).zip(reads) {
            let attempt = registry.subscribe(id, token, dict(), hashes.map(Box::from));
            registry.confirm(id, token, attempt);
        }
        (id, is_quiet)
    }

    #[test]
    fn a_key_counts_for_as_long_as_some_token_reads_it() {
        let mut registry = Registry::new();
        let (first, _) = subscriber(&mut registry, &[Some(&[1, 2]), None, Some(&[3])]);
        let (_, is_quiet) = subscriber(&mut registry, &[Some(&[2])]);
        registry.remove(first);
        assert_eq!(registry.subjects[&dict()].key_counts.len(), 1);
        assert!(registry.report(dict(), Some(1)) && is_quiet.load(Ordering::Relaxed));
        assert!(!registry.report(dict(), Some(2)) && !is_quiet.load(Ordering::Relaxed));
    }

    #[test]
    fn subscribers_can_leave_in_any_order() {
        let mut registry = Registry::new();
        let all: Vec<_> = (0..5).map(|_| subscriber(&mut registry, &[None, Some(&[1])]).0).collect();
        [0, 4, 1, 3].into_iter().for_each(|index| registry.remove(all[index]));
        let mut left = registry.subjects[&dict()].tokens.clone();
        left.sort_unstable();
        assert_eq!(left, [(all[2], 0), (all[2], 1)]);
        registry.remove(all[2]);
        assert!(registry.subjects.is_empty());
    }

    #[test]
    fn a_change_during_the_comparison_leaves_the_token_unconfirmed() {
        let mut registry = Registry::new();
        let id = registry.add(1, Arc::default());
        let attempt = registry.subscribe(id, 0, dict(), None);
        registry.report(dict(), None);
        registry.confirm(id, 0, attempt);
        assert_eq!(registry.unconfirmed(id), [0]);
    }
}
