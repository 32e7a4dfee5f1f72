//! Stands in for another party's HTTP server, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// An HTTP server that records each request, and answers as the test tells it to.
pub struct Mock {
    pub url: String,
    /// Each request's head and body.
    received: Arc<Mutex<Vec<(String, String)>>>,
}

impl Mock {
    /// Starts a server. `answer` gets the mock's own address and the request's head, and returns
    /// the whole response.
    pub fn start(mut answer: impl FnMut(&str, &str) -> Vec<u8> + Send + 'static) -> Self {
        Self::reading_bodies(move |url, head, _| answer(url, head))
    }

    /// Like [`Self::start`], but `answer` also gets the request's body.
    pub fn reading_bodies(
        mut answer: impl FnMut(&str, &str, &str) -> Vec<u8> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
        };
        let url = mock.url.clone();
        let received = Arc::clone(&mock.received);
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let lines = stream
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; length.unwrap_or(0)];
                // The sender may have been killed.
                if head.is_empty() || stream.read_exact(&mut body).is_err() {
                    continue;
                }
                let body = String::from_utf8_lossy(&body).into_owned();
                let response = answer(&url, &head, &body);
                received.lock().unwrap().push((head, body));
                stream.get_mut().write_all(&response).ok();
            }
        });
        mock
    }

    /// Returns the head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.received().into_iter().map(|(head, _)| head).collect()
    }

    /// Returns the head and the body of each request so far.
    pub fn received(&self) -> Vec<(String, String)> {
        self.received.lock().unwrap().clone()
    }
}

/// Builds a whole HTTP response that closes the connection.
pub fn response(status: u16, body: impl ToString) -> Vec<u8> {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .into_bytes()
}
