"""Prices with no account, from Yahoo Finance through the yfinance library."""
