//! Arrays whose memory is shared with another library or process.
