"""The Scrapy components that all spiders share: base classes, rate limiting, retries and URL checks."""
