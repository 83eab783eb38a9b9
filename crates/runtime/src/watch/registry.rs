//! Who has subscribed to what. It is plain data, and never touches an object.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Address, Lock};

pub(super) static REGISTRY: Lock<Registry> = Lock::new(Registry {
    subjects: HashMap::with_hasher(BuildHasherDefault::new()),
    subscribers: Vec::new(),
    free_ids: Vec::new(),
    attempts: 0,
});

/// After this many stores to keys that nobody reads, a dictionary counts as changed. A loop that only stores is then
/// back at full speed, and one that also checks a guard compares that dictionary again only so often.
const MOST_IGNORED_STORES: u32 = 4096;

pub(super) type SubscriberId = u32;

pub(super) struct Registry {
    subjects: HashMap<Address, Subscriptions, BuildHasherDefault<WordHasher>>,
    subscribers: Vec<Tokens>,
    free_ids: Vec<SubscriberId>,
    attempts: u64,
}

/// Everyone who is to be told about one subject. They share one set of keys, so a store costs the same however
/// many they are.
struct Subscriptions {
    tokens: Vec<(SubscriberId, u32)>,
    /// `None` if every change counts.
    keys: Option<Box<Keys>>,
}

#[derive(Default)]
struct Keys {
    hashes: HashSet<isize, BuildHasherDefault<WordHasher>>,
    ignored_stores: u32,
}

#[derive(Default)]
struct Tokens {
    all: Vec<Token>,
    /// Every unconfirmed token, and some that have been confirmed since.
    listed: Vec<u32>,
    unconfirmed_count: u32,
    is_quiet: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
struct Token {
    /// The subject that it is subscribed to, if any.
    subject: Address,
    /// The number of that subscription, which tells a slow thread that the subject has changed since it compared.
    attempt: u64,
    is_confirmed: bool,
    is_listed: bool,
}

impl Registry {
    pub fn add(&mut self, count: u32, is_quiet: Arc<AtomicBool>) -> SubscriberId {
        let token = Token { subject: Address::NONE, attempt: 0, is_confirmed: false, is_listed: true };
        let id = self.free_ids.pop().unwrap_or_else(|| {
            self.subscribers.push(Tokens::default());
            self.subscribers.len() as SubscriberId - 1
        });
        self.subscribers[id as usize] = Tokens {
            all: vec![token; count as usize],
            listed: (0..count).collect(),
            unconfirmed_count: count,
            is_quiet,
        };
        id
    }

    /// A subject that is left without subscribers stays watched until its next change.
    pub fn remove(&mut self, id: SubscriberId) {
        for token in std::mem::take(&mut self.subscribers[id as usize]).all {
            let Some(subscriptions) = self.subjects.get_mut(&token.subject) else { continue };
            subscriptions.tokens.retain(|&(subscriber, _)| subscriber != id);
            if subscriptions.tokens.is_empty() {
                self.subjects.remove(&token.subject);
            }
        }
        self.free_ids.push(id);
        if self.subjects.len() < self.subjects.capacity() / 8 {
            self.subjects.shrink_to_fit();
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
        hashes: Option<Vec<isize>>,
    ) -> u64 {
        let state = &mut self.subscribers[id as usize].all[token as usize];
        if state.subject != subject {
            self.attempts += 1;
            (state.subject, state.attempt) = (subject, self.attempts);
            let fresh = || Subscriptions {
                tokens: Vec::with_capacity(1),
                keys: hashes.as_ref().map(|_| Box::default()),
            };
            let subscriptions = self.subjects.entry(subject).or_insert_with(fresh);
            subscriptions.tokens.push((id, token));
            match (&mut subscriptions.keys, hashes) {
                (Some(keys), Some(hashes)) => keys.hashes.extend(hashes),
                (keys, _) => *keys = None,
            }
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
        if let (Some(keys), Some(hash)) = (&mut subscriptions.keys, hash)
            && keys.ignored_stores < MOST_IGNORED_STORES
            && !keys.hashes.contains(&hash)
        {
            keys.ignored_stores += 1;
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
            *state = Token { subject: Address::NONE, attempt: 0, is_confirmed: false, is_listed: true };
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
