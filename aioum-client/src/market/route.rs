//! Which node serves a category now, and which have let it down.

use std::{sync::Mutex, time::Duration};

use aioum_core::Address;
use tokio::time::Instant;

use super::listings::Node;
use crate::lock;

/// The most nodes that one call is taken to.
pub(super) const TRIES: usize = 3;
/// How long a node that failed or was slow is drawn last, and an unused route keeps its node.
const MEMORY: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Route {
    /// Calls that start together wait for one search, and then share its node.
    pub choosing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<(Node, Instant)>,
    setbacks: Vec<Setback>,
    /// The calls in a row that every node turned down.
    rejections: usize,
}

struct Setback {
    node: Node,
    at: Instant,
    was_slow: bool,
    /// Whether its session has been given up.
    left: bool,
}

impl Route {
    pub fn current(&self, tried: &[Node]) -> Option<Node> {
        let state = lock(&self.state);
        let (node, used) = state.current.as_ref()?;
        let is_tried = tried.iter().any(|other| other.operator == node.operator);
        (used.elapsed() < MEMORY && !is_tried).then(|| node.clone())
    }

    /// The node that was used last, however it did.
    pub fn last(&self) -> Option<Node> {
        let state = lock(&self.state);
        let current = state.current.as_ref().map(|(node, _)| node);
        current.or(state.setbacks.last().map(|setback| &setback.node)).cloned()
    }

    pub fn keep_to(&self, node: &Node) {
        let mut state = lock(&self.state);
        state.setbacks.retain(|setback| setback.node != *node);
        state.current = Some((node.clone(), Instant::now()));
    }

    /// Makes a node the current one. What is held against it stands until it has served well.
    pub fn turn_to(&self, node: &Node) {
        lock(&self.state).current = Some((node.clone(), Instant::now()));
    }

    pub fn shunned(&self) -> Vec<Address> {
        let mut state = lock(&self.state);
        state.setbacks.retain(|setback| setback.at.elapsed() < MEMORY);
        state.setbacks.iter().map(|setback| setback.node.operator).collect()
    }

    pub fn failed(&self, node: &Node) {
        lock(&self.state).set_back(node, false);
    }

    /// Gives the nodes whose sessions are no longer needed, now that this one has served.
    pub fn served(&self, node: &Node, slowly: bool) -> Vec<Node> {
        let mut state = lock(&self.state);
        state.rejections = 0;
        let others = state.setbacks.iter().filter(|setback| setback.node != *node);
        // Where node after node is slow it is the work that is, and moving on only costs gas.
        if slowly && others.filter(|setback| setback.was_slow).count() + 1 < TRIES {
            state.set_back(node, true);
            return Vec::new();
        }
        let State { current: Some((current, used)), setbacks, .. } = &mut *state else {
            return Vec::new();
        };
        if current != node {
            return Vec::new();
        }
        *used = Instant::now();
        setbacks.retain(|setback| setback.node != *node);
        let leaving = setbacks.iter_mut().filter(|setback| !setback.left);
        let leave = |setback: &mut Setback| {
            setback.left = true;
            setback.node.clone()
        };
        leaving.map(leave).collect()
    }

    /// Every node that was tried turned a call down. The call is the likelier cause, so they are
    /// excused, unless that keeps happening.
    pub fn rejected_by(&self, tried: &[Node]) {
        let mut state = lock(&self.state);
        state.rejections += 1;
        if state.rejections < TRIES {
            state.setbacks.retain(|setback| !tried.contains(&setback.node));
            state.current = tried.first().map(|node| (node.clone(), Instant::now()));
        }
    }
}

impl State {
    fn set_back(&mut self, node: &Node, was_slow: bool) {
        self.current.take_if(|(current, _)| current == node);
        self.setbacks.retain(|setback| setback.node != *node);
        self.setbacks.push(Setback {
            node: node.clone(),
            at: Instant::now(),
            was_slow,
            left: false,
        });
    }
}
