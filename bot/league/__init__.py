"""The league: each week every entrant scores every stock, and the scores are held to what the prices then did."""
