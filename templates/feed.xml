<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <title>{{ project }}: test parity</title>
  <id>{{ home }}/activity</id>
  <link href="{{ home }}/activity"/>
  <link rel="self" href="{{ home }}/feed.atom"/>
  <author><name>onpar</name></author>
  <updated>{{ self.updated() }}</updated>
  {% for (id, event) in events %}
  <entry>
    <title>{{ event.title }}</title>
    <id>{{ home }}/activity#{{ id }}</id>
    <link href="{{ home }}{{ event.path }}"/>
    <updated>{{ self::stamp(event.time) }}</updated>
    <category term="{{ event.kind }}"/>
    <content type="text">{{ event.details.join("\n") }}</content>
  </entry>
  {% endfor %}
</feed>
