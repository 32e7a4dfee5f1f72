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
    <title>{% if event.withdrawn.is_some() %}Withdrawn: {% endif %}{{ event.title }}</title>
    <id>{{ home }}/activity#{{ id }}</id>
    <link href="{{ home }}{{ event.path }}"/>
    <updated>{{ self::stamp(&event.updated()) }}</updated>
    <category term="{{ event.kind }}"/>
    {% if let Some(mark) = event.withdrawn %}
    <category term="withdrawn"/>
    <content type="text">{{ mark.because }} It said: {{ event.details.join("\n") }}</content>
    {% else %}
    <content type="text">{{ event.details.join("\n") }}</content>
    {% endif %}
  </entry>
  {% endfor %}
</feed>
