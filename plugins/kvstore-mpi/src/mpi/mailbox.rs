//! Messages between two members. No call waits, so a stalled member holds up nobody else.

use std::ffi::c_int;

use remx_sdk::prelude::*;

use super::library::{Handle, Library, Status};
use super::{Group, Patience, check, count};

struct Transfer {
    request: Handle,
    peer: usize,
    words: Vec<i64>,
}

/// Messages may overtake each other.
pub struct Mailbox {
    group: Group,
    sending: Vec<Transfer>,
    receiving: Vec<Transfer>,
}

impl Mailbox {
    pub fn new(group: Group) -> Self {
        Self { group, sending: Vec::new(), receiving: Vec::new() }
    }

    pub fn send(&mut self, peer: usize, words: Vec<i64>) -> Result<()> {
        let Group { library: Library { call, constants, .. }, handle, .. } = self.group;
        let (from, length, mut request) = (words.as_ptr().cast(), count(words.len())?, 0);
        // SAFETY: the words are kept until the request is done, or the job ends.
        check(unsafe {
            (call.start_send)(from, length, constants.i64, peer as c_int, 0, handle, &mut request)
        })?;
        self.sending.push(Transfer { request, peer, words });
        Ok(())
    }

    fn start_receiving(&self) -> Result<Option<Transfer>> {
        let Group { library: Library { call, constants, .. }, handle, .. } = self.group;
        let (mut has_come, mut status, mut length, mut request) = (0, Status::default(), 0, 0);
        // SAFETY: only this thread receives in the group, so the message is the one that was
        // probed. Its buffer is kept until the request is done, or the job ends.
        unsafe {
            check((call.probe)(constants.any_source, 0, handle, &mut has_come, &mut status))?;
            if has_come == 0 {
                return Ok(None);
            }
            check((call.count)(&status, constants.i64, &mut length))?;
            let peer: c_int = bytemuck::cast_slice(&status)[constants.source_field];
            let mut words = vec![0i64; length as usize];
            let to = words.as_mut_ptr().cast();
            check((call.start_receive)(to, length, constants.i64, peer, 0, handle, &mut request))?;
            Ok(Some(Transfer { request, peer: peer as usize, words }))
        }
    }

    fn take_done(library: &Library, transfers: &mut Vec<Transfer>) -> Result<Option<Transfer>> {
        for index in 0..transfers.len() {
            if library.is_done(&mut transfers[index].request)? {
                return Ok(Some(transfers.remove(index)));
            }
        }
        Ok(None)
    }

    /// A message that has arrived, and its sender.
    pub fn poll(&mut self) -> Result<Option<(usize, Vec<i64>)>> {
        while Self::take_done(self.group.library, &mut self.sending)?.is_some() {}
        if let Some(transfer) = self.start_receiving()? {
            self.receiving.push(transfer);
        }
        let done = Self::take_done(self.group.library, &mut self.receiving)?;
        Ok(done.map(|Transfer { peer, words, .. }| (peer, words)))
    }

    pub fn receive(&mut self) -> Result<(usize, Vec<i64>)> {
        let patience = Patience::new();
        loop {
            if let Some(message) = self.poll()? {
                return Ok(message);
            }
            let is_data_moving = !(self.sending.is_empty() && self.receiving.is_empty());
            std::thread::sleep(patience.pause(is_data_moving));
        }
    }

    /// Waits until everything has been sent.
    pub fn flush(&mut self) -> Result<()> {
        let patience = Patience::new();
        while !self.sending.is_empty() {
            Self::take_done(self.group.library, &mut self.sending)?;
            std::thread::sleep(patience.pause(false));
        }
        Ok(())
    }
}
