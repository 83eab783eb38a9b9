//! Letting one of the threads that want a value compute it, while the others wait.
//!
//! A *flight* is one computation in progress, and its *leader* is the thread that runs it. A thread that would
//! end up waiting for itself, directly or through other leaders, computes the value as well.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use pyo3::prelude::*;

use super::Lock;
use super::park_at_exit;

/// How often a waiting thread looks for a signal.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// One table for the process, since a cycle of waits may run through several caches.
static FLIGHTS: Lock<Flights> = Lock::new(Flights { running: BTreeMap::new(), waiting: Vec::new() });

struct Flights {
    running: BTreeMap<[u64; 4], Arc<Flight>>,
    waiting: Vec<(Thread, Arc<Flight>)>,
}

struct Flight {
    leader: Thread,
    /// The leader's process. In a forked child the leader no longer exists.
    process: u32,
    is_done: AtomicBool,
}

/// What a thread must do about a missing value.
#[non_exhaustive]
pub enum Turn<'py> {
    /// Compute it. Others wait until this is dropped.
    Lead(Lead<'py>),
    /// Another thread has finished or failed: look again.
    Waited,
    /// Compute it without waiting, since waiting would deadlock: the leader is this thread, or is waiting for it.
    Alongside,
}

/// The right to compute a value.
pub struct Lead<'py> {
    py: Python<'py>,
    key: [u64; 4],
    flight: Arc<Flight>,
}

/// Becomes the leader for `key`, or waits for the leader with the GIL released. An exception from a signal handler
/// ends the wait.
pub fn take_turn(py: Python<'_>, key: [u64; 4]) -> PyResult<Turn<'_>> {
    park_at_exit();
    let (this, process) = (thread::current(), std::process::id());
    let own = Arc::new(Flight { leader: this.clone(), process, is_done: AtomicBool::new(false) });
    let flight = FLIGHTS.with(py, |flights| {
        let flight = flights.running.entry(key).or_insert_with(|| own.clone());
        if flight.process != process {
            *flight = own.clone();
        }
        flight.clone()
    });
    if Arc::ptr_eq(&flight, &own) {
        return Ok(Turn::Lead(Lead { py, key, flight }));
    }
    while !flight.is_done.load(Ordering::Acquire) && flight.process == std::process::id() {
        // At interpreter exit other threads are frozen, so waiting for one would hang.
        if py.import("sys").and_then(|sys| sys.call_method0("is_finalizing")?.is_truthy()).unwrap_or(true) {
            return Ok(Turn::Alongside);
        }
        if !FLIGHTS.with(py, |flights| flights.start_waiting(&this, &flight)) {
            return Ok(Turn::Alongside);
        }
        if !flight.is_done.load(Ordering::Acquire) {
            py.detach(|| thread::park_timeout(SIGNAL_INTERVAL));
        }
        FLIGHTS.with(py, |flights| flights.waiting.retain(|(waiter, _)| waiter.id() != this.id()));
        py.check_signals()?;
    }
    Ok(Turn::Waited)
}

impl Flights {
    /// Records the wait, unless it would close a cycle of waits. The table thus holds no cycle, so the search ends.
    fn start_waiting(&mut self, this: &Thread, flight: &Arc<Flight>) -> bool {
        let awaited_by_leader = |flight: &&Arc<Flight>| {
            self.waiting
                .iter()
                .find(|(waiter, _)| waiter.id() == flight.leader.id())
                .map(|(_, awaited)| awaited)
        };
        let is_cycle = std::iter::successors(Some(flight), awaited_by_leader)
            .take_while(|flight| !flight.is_done.load(Ordering::Acquire))
            .any(|flight| flight.leader.id() == this.id());
        if !is_cycle {
            self.waiting.push((this.clone(), flight.clone()));
        }
        !is_cycle
    }
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.flight.is_done.store(true, Ordering::Release);
        FLIGHTS.with(self.py, |flights| {
            if flights.running.get(&self.key).is_some_and(|flight| Arc::ptr_eq(flight, &self.flight)) {
                flights.running.remove(&self.key);
            }
            let waiters = flights.waiting.iter().filter(|(_, flight)| Arc::ptr_eq(flight, &self.flight));
            waiters.for_each(|(waiter, _)| waiter.unpark());
        });
    }
}
